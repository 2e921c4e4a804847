package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// upstreams holds the outputs that one stack reads, by the stack that has them.
type upstreams map[addr.Stack]cty.Value

func (u upstreams) lookup(a addr.Stack) cty.Value {
	if v, ok := u[a]; ok {
		return v
	}
	return cty.DynamicVal
}

// prepared is a stack that is ready for its engine, as far as it is known.
type prepared struct {
	*eval.Result
	node    *eval.Node
	engine  engine.Engine
	session *engine.Session
	seen    upstreams
	target  engine.Target
	digest  plan.Digest
}

func (r *Runner) slug(id string) string {
	if deployment := r.Project.Options().Deployment; deployment != "" {
		id = deployment + "/" + id
	}
	return addr.Slug(id, '-', 60)
}

func (r *Runner) log(a addr.Stack) event.StackLog {
	return event.StackLog{Log: r.Events, Stack: a.String()}
}

// session returns one that holds no lock, and so has no lasting work folder.
func (r *Runner) session(st *engine.Stack) *engine.Session {
	scratch := filepath.Join(r.Home.temp(r.scratchName), r.slug(st.ID))
	s := &engine.Session{
		Stack: st, Log: r.log(st.Address), Secrets: r.secrets(), Keys: r.Keys, Memory: noMemory{},
		Proc: &proc.Runner{
			Env: proc.MergeEnv(r.Env, st.Environ()), SpoolDir: string(r.Home),
			Secrets: r.secrets(), Repeats: r.Repeats,
		},
		Dirs: engine.Dirs{
			State: r.Home.path("state"), Cache: r.Home.path("work", "cache", st.Kind),
			Work: filepath.Join(scratch, "work"), Temp: filepath.Join(scratch, "tmp"),
		},
	}
	if r.Ledger != nil {
		s.Memory = r.Ledger.Memory(st.ID)
	}
	if h := r.Host; h != nil {
		if st.Hosting = h.Hosting; h.Timeout > 0 && (st.Timeout == 0 || st.Timeout > h.Timeout) {
			st.Timeout = h.Timeout
		}
	}
	return s
}

// under puts a session under a lock, with the folders that the lock guards.
func (r *Runner) under(c *claim, s *engine.Session) {
	s.Proc.Guard, s.Dirs.Temp = c, filepath.Join(c.temp, sessionFiles)
	s.Dirs.Work = r.Home.path("work", "stacks", filepath.Base(c.temp))
	s.Salvaged = func(name string) ([]byte, error) { return r.readSalvaged(filepath.Base(c.temp), name) }
}

// sessionFiles is the engine's part of a lock's temporary folder.
const sessionFiles = "files"

type noMemory struct{}

func (noMemory) Load(context.Context) ([]byte, error) { return nil, nil }
func (noMemory) Save(context.Context, []byte) error {
	return errors.New("there is no ledger to save to")
}

// resolve evaluates a stack and lets its engine complete it.
func (r *Runner) resolve(ctx context.Context, n *eval.Node, seen upstreams, pins map[string]string, depth eval.Depth) (*prepared, error) {
	result, diags := r.Project.Evaluate(n, seen.lookup, depth)
	if diags.HasErrors() {
		return nil, diags
	}
	result.Stack.Pins = pins
	p := &prepared{Result: result, node: n, engine: r.Project.Engine(n.Kind), session: r.session(result.Stack), seen: seen}
	p.session.Peers = func(ctx context.Context, place engine.Place) []engine.Peer {
		return r.peers(ctx, n, place, seen.lookup)
	}
	if resolver, ok := p.engine.(engine.Resolver); ok {
		res, err := resolver.Resolve(ctx, p.session)
		if err != nil && (!errors.Is(err, engine.ErrNotKnown) || result.Known()) {
			return p, err
		}
		result.Resolved(res)
		for _, path := range res.Source {
			if err := r.Project.Config.Fence.Check(path.Abs(result.Stack.Root)); err != nil {
				return p, result.Stack.Errorf(nil, "Path not allowed", "Its source refers to %s: %v.", path.Display(), err)
			}
		}
	}
	return p, nil
}

// peers asks the stacks other than n what they declare in a place. Each is evaluated
// with the outputs that are at hand, and answers in a session of its own, because
// its environment and credentials may say where it lives.
func (r *Runner) peers(ctx context.Context, n *eval.Node, place engine.Place, outputs eval.Outputs) []engine.Peer {
	var peers []engine.Peer
	for _, other := range r.Project.Nodes {
		declarer, declares := r.Project.Engine(other.Kind).(engine.Declarer)
		if !declares || other.ID == n.ID && other.Kind == n.Kind {
			continue
		}
		result, diags := r.Project.Evaluate(other, outputs, eval.Offline)
		if diags.HasErrors() {
			// It reads an output that n does not, and so is not at hand.
			result, _ = r.Project.Evaluate(other, nil, eval.Offline)
		}
		if result != nil && result.Stack != nil {
			objects := declarer.Declared(ctx, r.session(result.Stack), place)
			peers = append(peers, engine.Peer{Address: other.Address, Objects: objects})
		}
	}
	return peers
}

// prepare is resolve, and then the snapshot, target and digest. If only
// the target cannot be told, it returns the stack along with the error.
func (r *Runner) prepare(ctx context.Context, n *eval.Node, seen upstreams, pins map[string]string) (*prepared, error) {
	p, err := r.resolve(ctx, n, seen, pins, eval.Full)
	if err != nil {
		return nil, err
	}
	if p.Known() {
		p.target, err = p.engine.Target(ctx, p.session)
	}
	if scanErr := r.scan(p); scanErr != nil {
		return nil, scanErr
	}
	return p, err
}

func (r *Runner) scan(p *prepared) (err error) {
	if p.Stack.Source, err = r.scanner.Scan(p.Paths); err != nil {
		return err
	}
	if p.digest = p.Digest(p.target); !p.Known() {
		// An edit to an expression whose value is not known makes a plan stale too.
		p.digest.Settings = plan.Sum(p.digest.Settings, r.Project.Unsettled(p.node, p.Result))
	}
	p.Stack.Digest = p.digest.Work()
	return nil
}

// rescanGenerated takes in the files that planning wrote, and nothing else that
// has changed since the plan began.
func (r *Runner) rescanGenerated(p *prepared) error {
	if len(p.Generated) == 0 || p.Stack.Checkout != "" {
		return nil
	}
	generated, err := r.scanner.Scan(p.Generated)
	_, rest := p.Stack.Source.Split(p.Generated)
	p.Stack.Source = source.Join(generated, rest)
	p.digest = p.Digest(p.target)
	return err
}

// settle counts as applied the files that a command both names and has just
// written; else `check = ["test", "-f", "done"]` would never come to rest. A
// script that was there before is never taken to be the command's own work.
func (r *Runner) settle(ctx context.Context, p *prepared) {
	now, err := r.prepare(ctx, p.node, p.seen, p.Stack.Pins)
	if err != nil || now.digest.Settings != p.digest.Settings {
		return
	}
	written := slices.DeleteFunc(slices.Concat(now.Named, p.Named), func(path source.Path) bool {
		_, stillThere := now.Stack.Source.Find(path)
		return stillThere && slices.Contains(p.Scripts, path)
	})
	theirs, _ := now.Stack.Source.Split(written)
	_, rest := p.Stack.Source.Split(written)
	p.Stack.Source = source.Join(theirs, rest)
	p.digest = p.Digest(p.target)
	p.Stack.Digest = p.digest.Work()
}

// fromLedger prepares a stack as it was last applied. If its files have changed
// or gone, they are restored into the lock's temporary folder.
func (r *Runner) fromLedger(ctx context.Context, n *eval.Node, record *ledger.Record, c *claim) (*prepared, error) {
	st, err := r.Ledger.Stack(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	e := r.Project.Engine(record.Kind)
	if st == nil || e == nil {
		return nil, fmt.Errorf("the ledger has no settings that this corbel can use for this %s stack; `corbel forget %s` drops the record", record.Kind, record.Address)
	}
	root := r.Project.Config.Root
	st.Settings = value.Store(source.Rebase(st.Settings.Value, st.Root, root))
	st.Env = value.Store(source.Rebase(st.Env.Value, st.Root, root))
	st.Root, st.Credentials = root, value.Store(r.freshCredentials(st.Credentials.Value))
	for _, v := range []value.Stored{st.Settings, st.Env, st.Credentials} {
		r.secrets().AddValue(v.Value)
	}
	restored, missing, err := ledger.Restore(ctx, r.Ledger, st.Source, filepath.Join(c.temp, "source"), filepath.Base(root))
	if err != nil {
		return nil, err
	}
	st.Root, st.Checkout = restored, root
	for _, path := range missing {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path.Abs(restored)), 0o700), os.Symlink(path.Abs(root), path.Abs(restored))); err != nil {
			return nil, err
		}
		r.log(record.Address).Warn(fmt.Sprintf("The snapshot lacks %s, so the file is taken as it is now.", path.Display()))
	}
	p := &prepared{Result: &eval.Result{Stack: st}, node: n, engine: e, session: r.session(st), target: record.Target, digest: record.Digest}
	r.under(c, p.session)
	if resolver, ok := e.(engine.Resolver); ok {
		if _, err := resolver.Resolve(ctx, p.session); err != nil {
			return nil, err
		}
	}
	now, err := e.Target(ctx, p.session)
	if err == nil && now.Location != record.Target.Location {
		err = engine.Held("it was applied at %s, but its stored settings now lead to %s; use the environment and credentials that it was applied with", record.Target.Location, now.Location)
	}
	return p, err
}

// freshCredentials prefers corbel's own environment to stored values, which may
// have expired.
func (r *Runner) freshCredentials(stored cty.Value) cty.Value {
	fields := value.Fields(stored)
	for name := range fields {
		if text := proc.Getenv(r.Env, name); text != "" {
			fields[name] = cty.StringVal(text).Mark(value.Sensitive)
		}
	}
	return cty.ObjectVal(fields)
}
