package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/value"
)

// Survey is what the runs have found of a deployment, besides its ledger's records.
type Survey struct {
	// Nodes are the configured stacks.
	Nodes []api.Node
	// BranchCommit is the one that the ref named when it was last read, and Error says why the
	// Nodes could not be read then, if they could not.
	BranchCommit, Error string
	// Findings are keyed by a stack's id.
	Findings map[string]Finding
	// Applying is a set of ids.
	Applying map[string]bool
	// LastRun and OpenRun are those of an api.Deployment.
	LastRun, OpenRun *api.RunBrief
	// Checked is when a check for drift last succeeded.
	Checked time.Time
	// Failed is true if the last apply or destroy that began, and was not cancelled, failed.
	Failed bool
}

// Finding is what the runs have found of one stack.
type Finding struct {
	Drifted bool
	// Checked is that of CheckedAfter.
	Checked bool
	// FailedCheck is that of FailedCheckAfter.
	FailedCheck string
	// Whole is what the stack's last whole apply worked from. Only a server knows it.
	Whole Version
}

// After returns the finding after a turn of the run runID. It leaves Whole as it is.
func (f Finding) After(runID string, task flow.Task, options plan.Options, result event.Result) Finding {
	f.Drifted = DriftAfter(f.Drifted, task, options, result)
	f.Checked = CheckedAfter(f.Checked, task, options, result)
	f.FailedCheck = FailedCheckAfter(f.FailedCheck, runID, task, options, result)
	return f
}

// Version is what a run worked from.
type Version struct {
	Commit string
	// Sum differs if the commit or the vars do.
	Sum string
	// Order is greater for a later run.
	Order int64
}

// OpenRun returns, of the runs that have not ended, the one that others wait for. They must
// have the oldest first.
func OpenRun(going []api.RunBrief) *api.RunBrief {
	if len(going) == 0 {
		return nil
	}
	changing := slices.IndexFunc(going, func(r api.RunBrief) bool { return r.Action.Changes() })
	return &going[max(0, changing)]
}

// Describe sets all that a deployment has from its runs and its stacks.
func (s *Survey) Describe(d *api.Deployment, stacks []api.Stack) {
	d.SumUp(stacks, s.Failed)
	d.LastRun, d.OpenRun, d.Checked = s.LastRun, s.OpenRun, s.Checked
	d.BranchCommit, d.Error = s.BranchCommit, s.Error
	var oldest Version
	for _, stack := range stacks {
		if stack.Orphan {
			continue
		}
		d.Partial = d.Partial || stack.Partial
		if stack.Commit == "" {
			continue
		}
		version := s.Findings[stack.ID].Whole
		d.Partial = d.Partial || oldest.Commit != "" && version.Sum != oldest.Sum
		if oldest.Commit == "" || version.Order < oldest.Order {
			oldest = version
		}
	}
	d.AppliedCommit = cmp.Or(oldest.Commit, d.AppliedCommit)
	isApplied := oldest.Commit != "" || len(d.Orphans) > 0
	d.Ahead = isApplied && d.BranchCommit != "" && d.BranchCommit != d.AppliedCommit
	// A stack that only a later commit has is no part of what was applied.
	if oldest.Commit != "" && !d.Ahead && slices.ContainsFunc(stacks, awaitsFirstApply) {
		d.Partial = true
	}
}

// awaitsFirstApply reports whether an apply would make a stack that has no record.
func awaitsFirstApply(s api.Stack) bool { return s.Status == "" && !s.External && !s.Removed }

// Stacks joins the configured stacks with their records, and adds the orphans. It sorts
// them by address.
func (s *Survey) Stacks(records []*ledger.Record) []api.Stack {
	addresses := map[string]string{}
	for _, record := range records {
		addresses[record.ID] = record.Address.String()
	}
	stacks := make([]api.Stack, len(s.Nodes))
	indexes := map[string]int{}
	for i, node := range s.Nodes {
		stacks[i].Node = node
		indexes[node.ID] = i
		addresses[node.ID] = node.Address
	}
	for _, record := range records {
		i, configured := indexes[record.ID]
		if !configured || stacks[i].Kind != record.Kind {
			i = len(stacks)
			stacks = append(stacks, orphan(record, addresses))
		}
		stack := &stacks[i]
		stack.Status = record.Status
		stack.Error = record.Error
		stack.Run = record.Run
		stack.Updated = record.Updated.UTC()
		finding := s.Findings[record.ID]
		stack.Drifted, stack.FailedCheck, stack.Commit = finding.Drifted, finding.FailedCheck, finding.Whole.Commit
		// A check leaves out the orphans and the removed stacks.
		isCheckable := !stack.Orphan && !stack.Removed && !stack.External
		stack.NeverChecked = isCheckable && !finding.Checked && finding.FailedCheck == ""
		if record.Targeted != nil {
			stack.Partial, stack.Targets = true, record.Targeted.Targets
		}
		stack.Running = s.Applying[record.ID] && record.Status != plan.Applied
	}
	nameOrphans(stacks[len(s.Nodes):])
	slices.SortStableFunc(stacks, func(a, b api.Stack) int { return cmp.Compare(a.Address, b.Address) })
	return stacks
}

// nameOrphans gives each its selector, which is its id if several had one address.
func nameOrphans(orphans []api.Stack) {
	holders := map[string]int{}
	for _, o := range orphans {
		holders[o.Address]++
	}
	for i, o := range orphans {
		orphans[i].Selector = "/" + o.Address
		if holders[o.Address] > 1 {
			orphans[i].Selector = "/" + o.ID
		}
	}
}

// orphan describes a stack that is no longer configured. addresses is keyed by id.
func orphan(record *ledger.Record, addresses map[string]string) api.Stack {
	node := api.Node{
		Address:   record.Address.String(),
		ID:        record.ID,
		Kind:      record.Kind,
		Pool:      record.Pool,
		DependsOn: []string{},
	}
	for _, id := range record.Upstreams {
		if address, ok := addresses[id]; ok {
			node.DependsOn = append(node.DependsOn, address)
		}
	}
	return api.Stack{Node: node, Orphan: true}
}

// Reader reads the values in a deployment's ledger.
type Reader struct {
	Ledger *ledger.Ledger
	// Hidden has the texts that count as sensitive although nothing marks them so.
	Hidden *secret.Scrubber
}

// Detail adds to a stack the settings of its last whole apply, with what is sensitive masked.
func (r Reader) Detail(ctx context.Context, stack api.Stack) (*api.StackDetail, error) {
	detail := &api.StackDetail{Stack: stack}
	record, err := r.Ledger.Record(ctx, stack.ID)
	if err != nil || record == nil || stack.Status == "" {
		return detail, err
	}
	detail.Location = r.Hidden.Scrub(record.Target.Location)
	if targeted := record.Targeted; targeted != nil {
		if !targeted.WholeSettings.IsZero() {
			detail.Settings = value.MaskedJSON(r.Hidden.Mark(targeted.WholeSettings.Value))
		}
		return detail, nil
	}
	applied, err := r.Ledger.Stack(ctx, stack.ID)
	if applied != nil {
		detail.Settings = value.MaskedJSON(r.Hidden.Mark(applied.Settings.Value))
	}
	return detail, err
}

// Outputs returns the outputs of some stacks, masked unless reveal is set.
func (r Reader) Outputs(ctx context.Context, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	recorded, err := r.Ledger.AllOutputs(ctx)
	if err != nil {
		return nil, err
	}
	var all []api.Output
	for _, stack := range stacks {
		if recorded[stack.ID] == nil || stack.Status == "" {
			continue
		}
		outputs, err := recorded[stack.ID]()
		if err != nil {
			return nil, err
		}
		fields := value.Fields(outputs)
		for _, name := range value.Keys(outputs) {
			v := r.Hidden.Mark(fields[name])
			output := api.Output{Stack: stack.Address, Name: name, Sensitive: value.IsSensitive(v)}
			if reveal {
				v = value.Plain(v)
			}
			output.Value = value.MaskedJSON(v)
			all = append(all, output)
		}
	}
	return all, nil
}
