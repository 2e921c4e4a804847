// Package storetest has a store on SQLite whose turns a test takes by hand, in place of
// a worker. It starts no process.
package storetest

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// These name the one deployment and the one worker that a Bench starts with.
const (
	Deployment = "shop"
	Worker     = "worker"
)

// Bench is a store under test. Its methods fail the test on any error.
type Bench struct {
	*store.Store
	T testing.TB
}

// New returns a bench with a deployment that has had no run.
func New(t testing.TB) Bench {
	t.Helper()
	b := Bench{T: t}
	key, err := secret.NewKey()
	b.Check(err)
	keys := &secret.Keyring{Text: key.Text()}
	b.Store, err = store.Open(t.Context(), store.Options{Dir: t.TempDir(), Keys: keys, Log: slog.New(slog.DiscardHandler)})
	b.Check(err)
	t.Cleanup(func() { b.Close() })
	b.Check(b.CreateDeployment(t.Context(), "test", Deployment, store.Change{}))
	b.AddWorker()
	return b
}

// Check fails the test if there is an error.
func (b Bench) Check(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// AddWorker registers Worker.
func (b Bench) AddWorker() {
	b.Check(b.Register(b.T.Context(), api.Worker{ID: Worker}, time.Minute))
}

// Create adds a run of the deployment, and returns its id.
func (b Bench) Create(n store.NewRun) string {
	b.T.Helper()
	n.Deployment = Deployment
	id, err := b.CreateRun(b.T.Context(), n)
	b.Check(err)
	return id
}

// Begin adds a run and prepares it. In the graph "a b:a", b comes after a.
func (b Bench) Begin(n store.NewRun, graph string) string {
	b.T.Helper()
	id := b.Create(n)
	var found job.Preparation
	for word := range strings.FieldsSeq(graph) {
		name, after, hasEarlier := strings.Cut(word, ":")
		member := flow.Member{Address: addr.Parse(name), ID: name, Kind: "thing"}
		if hasEarlier {
			member.After = []addr.Stack{addr.Parse(after)}
		}
		found.Schedule.Stacks = append(found.Schedule.Stacks, member)
		found.Nodes = append(found.Nodes, api.Node{Address: name, ID: name, Kind: member.Kind})
	}
	b.Check(b.Take(id, "").Prepared(b.T.Context(), found))
	return id
}

// JobID returns that of the latest job for a turn.
func (b Bench) JobID(runID, address string) (id int64) {
	b.T.Helper()
	const query = `SELECT job FROM corbel_turns WHERE run = $1 AND address = $2`
	b.Check(b.Ledger(Deployment).DB().QueryRowContext(b.T.Context(), query, runID, address).Scan(&id))
	return id
}

// TryToTake is store.TakeLease for the latest job of a turn.
func (b Bench) TryToTake(runID, address string) (*store.Lease, error) {
	b.T.Helper()
	return b.TakeLease(b.T.Context(), Worker, b.JobID(runID, address), store.Job{Run: runID, Address: address})
}

// Take leases a turn that is queued.
func (b Bench) Take(runID, address string) *store.Lease {
	b.T.Helper()
	lease, err := b.TryToTake(runID, address)
	b.Check(err)
	if lease == nil {
		b.T.Fatalf("the turn of %q is not queued", address)
	}
	return lease
}

// Outcome returns one with a status and nothing else.
func Outcome(status plan.Status) run.Outcome {
	return run.Outcome{Result: event.Result{Status: status}, Handoff: run.Handoff{Status: status}}
}

// Finish takes a queued turn and ends it. It returns the lease that the turn had.
func (b Bench) Finish(runID, address string, outcome run.Outcome) *store.Lease {
	b.T.Helper()
	lease := b.Take(runID, address)
	b.Check(lease.Finish(b.T.Context(), job.Report{Outcome: outcome}))
	return lease
}

// Expect checks how a run stands, written as "running a=applied b=queued", and returns it.
func (b Bench) Expect(runID, want string) *api.Run {
	b.T.Helper()
	whole, err := b.Run(b.T.Context(), runID)
	b.Check(err)
	got := string(whole.Status)
	for _, stack := range whole.Stacks {
		got += " " + stack.Address + "=" + string(stack.Status)
	}
	if got != want {
		b.T.Fatalf("the run is %q, want %q", got, want)
	}
	return whole
}
