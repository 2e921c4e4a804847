package store

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// emit numbers events and stores them, a line of JSON each. The run's row stays
// locked until the commit, so a reader never sees a later number before an earlier.
func (c *session) emit(runID string, events ...event.Event) {
	if len(events) == 0 {
		return
	}
	var last int64
	const advance = `UPDATE corbel_server_runs SET last_seq = last_seq + $2 WHERE id = $1 RETURNING last_seq`
	if !c.row(advance, runID, len(events))(&last) {
		return
	}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for i, e := range events {
		e.V = event.Version
		e.Seq = last - int64(len(events)-1-i)
		if e.Time.IsZero() {
			e.Time = time.Now().UTC()
		}
		c.check(encoder.Encode(e))
	}
	sealed := c.ledger.Seal("events/"+runID, lines.Bytes())
	c.exec(`INSERT INTO corbel_server_events VALUES ($1, $2, $3)`, runID, last, sealed)
	c.raise(signal{eventsChannel, runID})
}

// warn adds a warning to a run's log. stack is empty if it is about the whole run.
func (c *session) warn(runID, stack, message string) {
	c.emit(runID, event.Event{Type: event.Warning, Stack: stack, Message: message})
}

const (
	// pageBytes bounds what a follower that is catching up holds in memory.
	pageBytes = 128 << 10
	// recentBytes is how much of a run's log its followers share.
	recentBytes = 8 << 20
	// lookEvery makes up for a signal that was lost.
	lookEvery = time.Second
)

// events returns a page of those after a number.
func (c *session) events(runID string, after int64) (page []api.Logged) {
	size := 0
	const query = `SELECT last_seq, data FROM corbel_server_events WHERE run = $1 AND last_seq > $2
		ORDER BY last_seq LIMIT 50`
	for scan := range c.rows(query, runID, after) {
		var last int64
		var sealed []byte
		scan(&last, &sealed)
		lines, err := c.ledger.Open("events/"+runID, sealed)
		c.check(err)
		seq := last - int64(bytes.Count(lines, []byte("\n")))
		for line := range bytes.Lines(lines) {
			seq++
			if seq > after {
				page = append(page, api.Logged{Seq: seq, JSON: line[:len(line)-1]})
			}
		}
		size += len(lines)
		if size >= pageBytes {
			break
		}
	}
	return page
}
