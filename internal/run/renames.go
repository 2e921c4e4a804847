package run

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
)

// checkMoved holds a stack that would be made a second time, or be taken for
// destroyed, because its state is lost or its location, id or address has changed.
func (t *turn) checkMoved(p *plan.Plan) error {
	switch r := t.record; {
	case p.Exists || t.opts.CreateNew:
	case r == nil && p.Mode == plan.Apply && p.HasWork():
		return t.checkRenamed()
	case r == nil:
	case r.Target.Exclusive && r.Target.Location != t.p.target.Location:
		return engine.Held("it was applied at %s, but now points to %s, where there is nothing. Put the old location back; or move the state there (`corbel state pull` with the old settings, `corbel state push` with the new); or pass --create-new to start afresh and leave the old resources running", r.Target.Location, t.p.target.Location)
	case r.Stateful && p.StateMissing:
		return engine.Held("it was applied, but there is no state at %s, so what it made may still be running. Restore the state, or run corbel in the checkout that has it; if all that is gone, drop the record with `corbel forget /%s`", r.Target.Location, t.m.node.Address)
	}
	return nil
}

func (t *turn) checkRenamed() error {
	orphan, score := t.formerSelf()
	if score < possibleRename {
		return nil
	}
	id, ok := orphan.ID, true
	if key := t.m.node.Address.Key; key != "" {
		id, ok = strings.CutSuffix(id, ":"+key)
	}
	remedy := fmt.Sprintf("add this line to the stack's block:\n  id = %q", id)
	if !ok {
		remedy = "move its state, since an id ends in the for_each key: `corbel state pull` with the old configuration, `corbel state push` with the new, and `corbel forget`."
	}
	if score < likelyRename {
		t.p.session.Warnf("It is new, and has the same source as the orphan %s. If it is that stack renamed, %s", orphan.Address, remedy)
		return nil
	}
	return engine.Held("it looks like %s, which was applied with the id %q and is no longer configured so. To keep what that made, %s\nIf this is a new stack, pass --create-new, or first run `corbel destroy --orphans`", orphan.Address, orphan.ID, remedy)
}

// How much an orphan must resemble a new stack to be mentioned, and to hold it.
const (
	possibleRename = 3
	likelyRename   = 4
)

// formerSelf returns the orphan that a new stack most resembles, and how much.
func (t *turn) formerSelf() (best *ledger.Record, bestScore int) {
	self, content := t.m.node.Address, contentOf(t.p.Stack)
	for _, o := range t.orphans {
		if o.Kind != t.m.node.Kind {
			continue
		}
		score := 0
		for _, sign := range []struct {
			shows  bool
			weight int
		}{
			{o.Address == self, 10},
			{o.Digest.Settings == t.p.digest.Settings, 4},
			{content != "" && o.Content == content, 2},
			{o.Address.Name == self.Name && (o.Address.Key == self.Key || o.Address.Key == "" || self.Key == ""), 2},
			{o.Address.Group() == self.Group() && (o.Address.Key == "") != (self.Key == ""), 1},
			{o.Address.Folder == self.Folder, 1},
		} {
			if sign.shows {
				score += sign.weight
			}
		}
		if score > bestScore {
			best, bestScore = o, score
		}
	}
	return best, bestScore
}

// contentOf sums up a stack's source, or else its pins, wherever they are.
func contentOf(st *engine.Stack) string {
	var hashes []string
	for _, f := range st.Source {
		hashes = append(hashes, f.Hash)
	}
	if len(hashes) == 0 {
		hashes = slices.Collect(maps.Values(st.Pins))
	}
	if len(hashes) == 0 {
		return ""
	}
	slices.Sort(hashes)
	return plan.Sum(hashes...)
}
