package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// Job asks a worker to take one turn. The turn's row, not the job, says whether it
// is still to be taken, so a job that is lost or repeated does no harm.
type Job struct {
	Run string `json:"run"`
	// Address is empty for the turn that prepares the run.
	Address string `json:"address"`
}

// Kind is the job's name in River.
func (Job) Kind() string { return "corbel_turn" }

// prepareQueue is served by every worker, and has slots of its own, so that a
// run's faults and graph show even while long applies fill the pools.
const prepareQueue = "prepare"

// poolQueue is one for all pools on SQLite, where there is one worker.
func (s *Store) poolQueue(pool string) string {
	if pool == "" || !s.Shared() {
		return river.QueueDefault
	}
	return addr.Slug("pool "+pool, '-', 60)
}

// queueConfig turns off what River does by default and is wrong for an apply: it
// would retry, time a job out, and take one that runs long for stuck.
func (s *Store) queueConfig() *river.Config {
	return &river.Config{
		MaxAttempts:                 1,
		JobTimeout:                  -1,
		FetchCooldown:               river.FetchCooldownMin,
		FetchPollInterval:           500 * time.Millisecond,
		CompletedJobRetentionPeriod: time.Hour,
		Logger:                      slog.New(warningsOnly{s.log.Handler()}),
	}
}

type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

// WorkFunc is what a worker does with a job.
type WorkFunc = func(context.Context, *river.Job[Job]) error

// Consumer returns a client, not yet started, that calls work for a pool's jobs.
func (s *Store) Consumer(pool string, parallel int, work WorkFunc) (*river.Client[*sql.Tx], error) {
	config := s.queueConfig()
	config.Workers = river.NewWorkers()
	river.AddWorker(config.Workers, river.WorkFunc(work))
	config.Queues = map[string]river.QueueConfig{
		prepareQueue:      {MaxWorkers: parallel},
		s.poolQueue(pool): {MaxWorkers: parallel},
	}
	return river.NewClient(s.driver, config)
}

// enqueue makes a turn ready to be taken.
func (c *session) enqueue(job Job, pool string, task flow.Task) {
	if c.err != nil {
		return
	}
	queue := c.poolQueue(pool)
	if task == flow.Prepare {
		queue = prepareQueue
	}
	inserted, err := c.queue.InsertTx(c.ctx, c.tx, job, &river.InsertOpts{Queue: queue})
	if err != nil {
		c.check(err)
		return
	}
	c.exec(`UPDATE corbel_turns SET state = 'queued', task = $3, job = $4, worker = '', batches = 0
		WHERE run = $1 AND address = $2`, job.Run, job.Address, string(task), inserted.Job.ID)
}

// cancelJob lets River clear away a job that no worker will finish.
func (c *session) cancelJob(id int64) {
	if c.err != nil {
		return
	}
	if _, err := c.queue.JobCancelTx(c.ctx, c.tx, id); !errors.Is(err, rivertype.ErrNotFound) {
		c.check(err)
	}
}

// jobIsInQueue is true of a turn whose job has yet to be handed to a worker. River's own way to ask
// would decode every waiting job, once a second in each process.
const jobIsInQueue = `EXISTS (SELECT 1 FROM river_job
	WHERE river_job.id = corbel_turns.job AND river_job.state IN ('available', 'scheduled', 'retryable'))`
