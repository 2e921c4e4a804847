package pulumi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// stateLock is a lock file of a self-managed backend.
type stateLock struct {
	PID   int       `json:"pid"`
	User  string    `json:"username"`
	Host  string    `json:"hostname"`
	Since time.Time `json:"timestamp"`
}

func (l stateLock) String() string {
	return fmt.Sprintf("the stack's state has been locked by %s@%s (pid %d) since %s",
		l.User, l.Host, l.PID, l.Since.Local().Format(time.DateTime))
}

// locks lists the locks of a backend on this machine. Those of any other show
// only when an update meets them.
func (st *stack) locks() (all []stateLock) {
	if st.backendDir == "" {
		return nil
	}
	dir := filepath.Join(st.backendDir, ".pulumi", "locks", "organization", st.project.Name, st.shortName())
	found, _ := os.ReadDir(dir)
	for _, entry := range found {
		var l stateLock
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil && strings.HasSuffix(entry.Name(), ".json") {
			_ = json.Unmarshal(data, &l) // a lock that says nothing is still one
			all = append(all, l)
		}
	}
	return all
}

// describeLeftovers describes the locks and pending operations, or is empty.
func (st *stack) describeLeftovers(current *snapshot) string {
	var parts []string
	for _, l := range st.locks() {
		parts = append(parts, l.String())
	}
	if current != nil {
		for _, op := range current.Pending {
			parts = append(parts, fmt.Sprintf("a run left a pending operation: it was %s %s",
				op.Type, addressOf(op.Resource.URN)))
		}
	}
	return strings.Join(parts, "; ")
}

// Repair clears the lock and the pending operations, after writing a backup.
func (Engine) Repair(ctx context.Context, s *engine.Session) error {
	w, err := open(s)
	if err != nil {
		return err
	}
	for _, l := range w.locks() {
		if (lock.Holder{Host: l.Host, PID: l.PID}).Running() {
			return fmt.Errorf("%s, and that process is still running; let it end", l)
		}
	}
	data, err := w.export(ctx)
	if err != nil {
		return err
	}
	if data == nil {
		return errNoState
	}
	backup := filepath.Join(s.StateDir(), "before-repair-"+time.Now().UTC().Format("20060102-150405.000")+".json")
	if err := errors.Join(os.MkdirAll(s.StateDir(), 0o700), textfile.WriteAtomic(backup, data, 0o600)); err != nil {
		return err
	}
	s.Printf("the state is backed up in %s", source.Rel(w.ProjectRoot(), backup).Display())
	// Pulumi Cloud takes it as an error that there is nothing to cancel.
	if _, err := w.runInStub(ctx, nil, "cancel", "--yes"); err != nil && !w.onService() {
		return err
	}
	// Raw fields, so that all else in the state stays just as it is.
	var state, deployment map[string]json.RawMessage
	var before snapshot
	err = json.Unmarshal(data, &state)
	raw := state["deployment"]
	err = errors.Join(err, json.Unmarshal(raw, &deployment), json.Unmarshal(raw, &before))
	if err != nil || len(before.Pending) == 0 {
		return err
	}
	delete(deployment, "pending_operations")
	state["deployment"], err = json.Marshal(deployment)
	if err == nil {
		data, err = json.Marshal(state)
	}
	if err == nil {
		err = w.importState(ctx, data, false)
	}
	if err != nil {
		return err
	}
	for _, op := range before.Pending {
		s.Warnf("Pulumi was %s %s, and may have finished. If it now exists and the plan would create it, adopt it; otherwise run `corbel refresh`.",
			op.Type, addressOf(op.Resource.URN))
	}
	return nil
}
