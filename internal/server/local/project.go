package local

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/control"
	"github.com/corbel-iac/corbel/internal/server/job"
)

// rereadAfter is how long one reading of the configuration serves.
const rereadAfter = time.Second

// shape is the configuration as it last could be read.
type shape struct {
	mu      sync.Mutex
	read    time.Time
	project *eval.Project
	fault   string
}

// project is nil if the configuration never could be read. fault says why it cannot now.
func (b *Backend) project() (project *eval.Project, fault string) {
	s := &b.shape
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.read) > rereadAfter {
		if r, done, err := b.Open("ui"); err != nil {
			s.fault = run.Message(err)
		} else {
			s.project, s.fault = r.Project, ""
			_ = done() // it started nothing
		}
		s.read = time.Now()
	}
	return s.project, s.fault
}

func (b *Backend) book() control.Book { return control.Book{Ledger: b.Ledger} }

// Deployments lists the one.
func (b *Backend) Deployments(ctx context.Context, _ string, _ api.Paging) (api.Page[api.Deployment], error) {
	d, err := b.Describe(ctx, b.Name)
	if err != nil {
		return api.Page[api.Deployment]{}, err
	}
	return api.Page[api.Deployment]{Items: []api.Deployment{*d}}, nil
}

// Describe returns the project, with its folder as the path.
func (b *Backend) Describe(ctx context.Context, name string) (*api.Deployment, error) {
	stacks, err := b.Stacks(ctx, name)
	if err != nil {
		return nil, err
	}
	runs, err := b.runs(ctx)
	d := &api.Deployment{Name: name, Path: b.Root, Vars: map[string]json.RawMessage{}, SecretVarNames: []string{}, VarFiles: []string{}, EnvNames: []string{}}
	if _, d.Error = b.project(); len(runs) > 0 {
		d.LastRun = &runs[0].RunBrief
	}
	last := slices.IndexFunc(runs, func(r pastRun) bool {
		return r.Action.Changes() && (r.Status == api.Succeeded || r.Status == api.Failed)
	})
	d.SumUp(stacks, last >= 0 && runs[last].Status == api.Failed)
	return d, err
}

// Stacks returns the configured stacks and the orphans, sorted by address.
func (b *Backend) Stacks(ctx context.Context, name string) ([]api.Stack, error) {
	if err := b.is(name); err != nil {
		return nil, err
	}
	p, fault := b.project()
	if p == nil {
		return nil, api.Conflict("%s", fault)
	}
	runs, err := b.runs(ctx)
	if err != nil {
		return nil, err
	}
	stacks, err := b.book().Stacks(ctx, job.Nodes(p), nil, nil)
	drift, going := drifted(runs), map[string]bool{}
	for _, r := range runs {
		going[r.ID] = !r.Status.Ended()
	}
	for i := range stacks {
		s := &stacks[i]
		s.Drifted, s.Running = drift[s.Address] && s.Status != "", going[s.Run] && s.Status == plan.Unknown
	}
	return stacks, err
}

// Detail returns a stack with the settings of its last apply.
func (b *Backend) Detail(ctx context.Context, _ string, s api.Stack) (*api.StackDetail, error) {
	return b.book().Detail(ctx, s, &secret.Scrubber{})
}

// Outputs returns those that the ledger has of some stacks.
func (b *Backend) Outputs(ctx context.Context, _ string, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	return b.book().Outputs(ctx, stacks, reveal)
}

// listing is what a stack had when its record was last updated.
type listing struct {
	updated   time.Time
	resources []api.Resource
}

// Resources asks each stack's tool, once after each apply.
func (b *Backend) Resources(ctx context.Context, _ string, stacks []api.Stack) (all []api.Resource, err error) {
	r, done, err := b.Open("ui")
	if err != nil {
		return nil, api.Conflict("%s", run.Message(err))
	}
	defer done() //nolint:errcheck // what stays is swept by the next run
	for _, s := range stacks {
		known, _ := b.listed.Load(s.ID)
		l, _ := known.(listing)
		if s.Status != "" && !l.updated.Equal(s.Updated) {
			if l.resources, err = b.list(ctx, r, s); err != nil {
				return nil, api.Conflict("the resources of %s cannot be listed now: %s", s.Address, r.Project.Options().Secrets.Scrub(run.Message(err)))
			}
			b.listed.Store(s.ID, listing{s.Updated, l.resources})
		}
		if s.Status != "" {
			all = append(all, l.resources...)
		}
	}
	return all, nil
}

// list goes by the history where there is no tool to ask.
func (b *Backend) list(ctx context.Context, r *run.Runner, s api.Stack) (all []api.Resource, err error) {
	var found []engine.Resource
	a, e := addr.Parse(s.Address), r.Project.Engine(s.Kind)
	configured := !s.Orphan && r.Project.Node(a) != nil
	if _, lists := e.(engine.Lister); lists && configured {
		err = run.Use(ctx, r, a, "state list", func(ctx context.Context, l engine.Lister, session *engine.Session) (err error) {
			found, err = l.Resources(ctx, session)
			return err
		})
	} else {
		var runs []pastRun
		runs, err = b.runs(ctx)
		for _, past := range slices.Backward(runs) {
			if result, ok := past.resultOf(s.Address); ok {
				found = (&run.Outcome{Result: result}).ResourcesAfter(found)
			}
		}
	}
	if errors.Is(err, engine.ErrNotApplied) {
		return nil, nil
	}
	for _, f := range found {
		all = append(all, api.Resource{Stack: s.Address, Address: r.Project.Options().Secrets.Scrub(f.Address), Type: f.Type, Targetable: configured && e.Schema().Targetable})
	}
	return all, err
}
