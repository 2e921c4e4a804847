package job

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/source"
)

// Tools is what the CLI gives its own runs too.
type Tools struct {
	Engines map[string]engine.Engine
	Sops    func(path string) (cty.Value, error)
	Command func(dir string, argv []string) (string, error)
	Repeats *proc.Repeats
}

type job struct {
	Order
	Tools
	link    *link
	archive io.Reader
	events  *event.Log
	secrets *secret.Scrubber
	keys    *secret.Keyring
	// baseArchive is that of the Order's Base.
	baseArchive []byte
	// unpacked is the commit's files.
	unpacked *source.Baseline
}

// checkoutPatience is how long to wait for a tool that outlived its worker.
const checkoutPatience = 10 * time.Minute

// Main does what the worker that started this process orders.
func Main(ctx context.Context, archive io.Reader, tools Tools) error {
	l, err := dial()
	if err != nil {
		return err
	}
	order, err := call[Order](l, "Order", None{})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go l.obey(stop, tools.Repeats)
	j := &job{Order: order, Tools: tools, link: l, archive: archive, secrets: &secret.Scrubber{}}
	l.vicinity = order.Vicinity
	relay := newRelay(l)
	j.events = event.NewLog(j.secrets, relay)
	j.keys = &secret.Keyring{Text: order.Key + "\n" + order.Settings.Env["CORBEL_KEY"]}
	if order.Base != nil {
		j.baseArchive, err = io.ReadAll(io.LimitReader(archive, order.Base.Bytes))
		if err != nil {
			return err
		}
	}
	if order.Step == nil {
		found := j.prepare(ctx)
		relay.flush()
		return l.tell("Prepared", found)
	}
	report := j.take(ctx)
	relay.flush()
	return l.tell("Finished", report)
}

// inCheckout calls f with a runner for a clean copy of the source. A stack's copy is
// always at the same path, which a tool's plan may have in it.
func (j *job) inCheckout(ctx context.Context, name string, f func(r *run.Runner, here string) error) error {
	for name, text := range j.Settings.Env {
		if err := os.Setenv(name, text); err != nil {
			return err
		}
	}
	for _, text := range j.Secrets {
		j.secrets.Add(text)
	}
	if err := os.MkdirAll(filepath.Join(string(j.Home), HomeFolder), 0o700); err != nil {
		return err
	}
	dir, held, err := j.Home.Reserve(ctx, name, checkoutPatience)
	if err != nil {
		return err
	}
	defer held.Release()
	j.link.checkout = held
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	top := filepath.Join(dir, "repository")
	shelf := source.Shelf(filepath.Join(string(j.Home), "work", "checkouts"))
	j.unpacked, err = shelf.Take(j.Commit, j.archive, top)
	if err != nil {
		return err
	}
	defer shelf.Return(j.Commit, j.unpacked)
	// A stored plan gets the checkout as its planning left it: a hook or the tool may
	// have built a file that the apply needs.
	if len(j.CheckoutChanges) > 0 {
		if err := source.Replay(j.CheckoutChanges, top); err != nil {
			return err
		}
	}
	p, err := j.load(top)
	if err != nil {
		return err
	}
	host, err := j.host(p.plain)
	if err != nil {
		return err
	}
	r := &run.Runner{
		Project:  p.Project,
		Ledger:   j.link,
		Host:     host,
		Events:   j.events,
		Keys:     j.keys,
		Repeats:  j.Repeats,
		Env:      proc.Inherited(),
		Home:     j.Home,
		Command:  string(j.Request.Action),
		Parallel: 4,
		// Another job may have the stack's folder for a moment, to preview it as a dependant.
		LockTimeout: checkoutPatience,
	}
	defer r.Close() // what stays is swept by the next job
	return f(r, p.here)
}

func (j *job) host(plain bool) (h *run.Host, err error) {
	h = &run.Host{
		Hosting:      &engine.Hosting{AllowRepo: j.Repos.Allow, RunApplies: j.Request.Action.Changes()},
		Run:          j.Run,
		OwnCommit:    j.OwnCommit,
		Reaches:      func(pool string) bool { return pool == j.Pool || !j.Shared },
		ReservePlace: func(location string) error { return j.link.tell("ReservePlace", location) },
	}
	if j.Shared {
		h.Database = j.link.database
	}
	h.Defaults, err = j.hostDefaults(plain)
	if err != nil {
		return nil, err
	}
	if j.Settings.Timeout != "" {
		h.Timeout, err = time.ParseDuration(j.Settings.Timeout)
	}
	return h, err
}

// hostDefaults returns the settings that the deployment supplies to its stacks.
func (j *job) hostDefaults(plain bool) (map[string]map[string]cty.Value, error) {
	settings := map[string]cty.Value{}
	if backend := j.Settings.Backend; backend != nil {
		arguments, err := valuesOf(backend.Config)
		if err != nil {
			return nil, err
		}
		arguments[engine.LabelKey] = cty.StringVal(backend.Type)
		settings["backend"] = cty.ObjectVal(arguments)
	} else if plain {
		// The repository was not written for corbel, so every deployment of it would
		// share the state location that its module names.
		settings["backend"] = cty.NullVal(cty.DynamicPseudoType)
	}
	return map[string]map[string]cty.Value{"terraform": settings}, nil
}

// prepare reads the configuration, and works out the run's schedule.
func (j *job) prepare(ctx context.Context) (found Preparation) {
	err := j.inCheckout(ctx, "prepare."+j.Run, func(r *run.Runner, here string) error {
		found.Nodes = Nodes(r.Project)
		if j.NodesOnly {
			return nil
		}
		if j.Base != nil {
			return j.prepareAffected(ctx, r, here, &found)
		}
		sel, err := j.choose(ctx, r, here)
		if err != nil {
			return err
		}
		return j.begin(ctx, r, sel, &found)
	})
	if err != nil {
		found.Error = j.secrets.Scrub(run.Message(err))
	}
	return found
}

// begin adds to what was found the schedule of some stacks, and their faults.
func (j *job) begin(ctx context.Context, r *run.Runner, sel run.Selection, found *Preparation) error {
	begun, faults := r.Begin(ctx, sel, j.Request.Options())
	if begun == nil {
		return faults
	}
	found.Schedule = begun.Schedule()
	found.Vicinities = vicinities(r.Project, found.Schedule, j.Request.Options())
	if faults != nil {
		found.Results = begun.Summary().Stacks
	}
	return faults
}

func (j *job) choose(ctx context.Context, r *run.Runner, here string) (sel run.Selection, _ error) {
	if j.Request.Action != api.StateWork {
		return r.Choose(ctx, ChoiceOf(j.Request, here), j.Request.Options())
	}
	for _, id := range j.Request.Select {
		if n := r.Project.NodeWithID(id); n != nil {
			sel.Stacks = append(sel.Stacks, n.Address)
		}
	}
	return sel, nil
}

// ChoiceOf returns how a request chooses stacks. Its selectors start from the folder here.
func ChoiceOf(request api.RunRequest, here string) run.Choice {
	return run.Choice{
		Here:           here,
		Selectors:      request.Select,
		Labels:         request.Labels,
		WithUpstream:   request.WithUpstream,
		WithDownstream: request.WithDownstream,
	}
}

// take takes the turn of the order's stack.
func (j *job) take(ctx context.Context) (report Report) {
	err := j.inCheckout(ctx, "checkout."+addr.Slug(j.StackID, '-', 60), func(r *run.Runner, _ string) (err error) {
		report.Outcome, err = r.Take(ctx, j.Schedule, j.Request.Options(), *j.Step)
		if err == nil && report.Entry != nil && report.Entry.Status.OK() {
			report.CheckoutChanges = j.checkoutChanges()
		}
		return err
	})
	if err != nil {
		return Report{Outcome: run.Failure(ctx, err, j.secrets.Scrub(run.Message(err)))}
	}
	return report
}

func (j *job) checkoutChanges() []byte {
	changes, err := j.unpacked.Changes()
	if err != nil {
		log := event.StackLog{Log: j.events, Stack: j.Step.Address.String()}
		log.Warn("The files that planning wrote cannot be kept, so the apply will lack them: " + err.Error() +
			". If it needs them, use auto_approve, which plans and applies in one checkout.")
	}
	return changes
}

// Nodes describes a project's stacks.
func Nodes(p *eval.Project) []api.Node {
	nodes := make([]api.Node, len(p.Nodes))
	for i, n := range p.Nodes {
		node := api.Node{
			Address:     n.Address.String(),
			ID:          n.ID,
			Kind:        n.Kind,
			Description: n.Description,
			Labels:      n.Labels,
			Pool:        n.Pool,
			Removed:     n.Removed,
			External:    n.External,
			DependsOn:   []string{},
		}
		for _, e := range n.Edges {
			node.DependsOn = append(node.DependsOn, e.Upstream.String())
			if e.Reads() {
				node.Reads = append(node.Reads, api.Flow{Stack: e.Upstream.String(), Outputs: e.Outputs, Whole: e.Whole})
			}
		}
		nodes[i] = node
	}
	return nodes
}

// warn shows a configuration's warnings, once in a run.
func (j *job) warn(diags hcl.Diagnostics) {
	if j.Step != nil {
		return
	}
	for _, d := range diags {
		event.StackLog{Log: j.events}.Warn(run.Message(hcl.Diagnostics{d}))
	}
}
