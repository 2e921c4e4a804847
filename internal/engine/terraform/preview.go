package terraform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// previewer is one preview. It runs in the stack's own mirror, so that the module's paths
// are those of the real plan; the next command puts the mirror's files back.
type previewer struct {
	*workdir
	// gaps gathers the reasons why the preview is not complete.
	gaps []string
	// blindProviders are configured from unknown values.
	blindProviders []string
	// refs is nil until the references are needed.
	refs *references
}

// Preview has the tool plan against the real state, with the unknown parts of the inputs
// unknown to it too. The plan file is read and dropped.
func (e *Engine) Preview(ctx context.Context, s *engine.Session, req engine.Request) (*plan.Preview, error) {
	quiet := *s
	quiet.Log = quietLog{s.Log}
	p, err := e.locateForPreview(ctx, &quiet, req)
	if err != nil {
		return nil, err
	}
	opts := initOptions{keepLock: true, upgrade: req.Upgrade}
	if err := p.prepare(ctx, opts); err != nil {
		return nil, err
	}
	req.NoRefresh = req.NoRefresh || len(p.blindProviders) > 0

	path, _, err := p.runPlan(ctx, req, opts, uuid.NewString(), nil)
	failure, failed := errors.AsType[*toolError](err)
	if err != nil && (!failed || ctx.Err() != nil) {
		return nil, err
	}
	// After an error in one resource, the tool still saves what it could plan of the rest.
	planFile, _ := os.ReadFile(path)
	if len(planFile) == 0 {
		return nil, fmt.Errorf("the tool could not plan the module: %w", err)
	}
	preview, shown, err := p.read(ctx, path, planFile)
	if err != nil {
		return nil, err
	}
	if failed {
		p.omitFailed(preview, shown, failure.faults)
	}
	p.distrustBlindProviders(preview)
	preview.Spared = p.sparedOutputs(preview.Changes, preview.PriorOutputs.Value, preview.Outputs.Value)
	preview.Gaps = p.gaps
	return preview, nil
}

// quietLog keeps the tool's errors and warnings for --verbose. The preview itself says what
// came of the errors, and the real plan repeats the warnings. A failed check is passed on,
// because whoever reviews the preview may never see the real plan.
type quietLog struct{ engine.Log }

func (l quietLog) Stderr(line string) { l.Debug(line) }

func (l quietLog) Warn(text string) {
	if strings.HasPrefix(text, "Check block assertion failed") {
		l.Log.Warn(text)
	} else {
		l.Debug(text)
	}
}

func (e *Engine) locateForPreview(ctx context.Context, s *engine.Session, req engine.Request) (*previewer, error) {
	st, err := e.load(ctx, s)
	if err != nil {
		return nil, err
	}
	unknown, err := st.findUnknownVariables()
	if err != nil {
		return nil, err
	}
	root, err := st.rootFiles()
	if err != nil {
		return nil, err
	}
	overlay := unknown.overlay(root)

	p := &previewer{}
	b, err := st.backend(s.StateDir())
	if errors.Is(err, engine.ErrNotKnown) || st.Backend.IsNull() && backendIsUnknown(root, overlay) {
		if req.Recorded {
			return nil, fmt.Errorf("the stack's backend is %w, so its state cannot be read", engine.ErrNotKnown)
		}
		p.gaps = append(p.gaps, "The stack's backend is not known yet, so the preview takes its state to be empty.")
		b, err = st.emptyBackend(s)
	}
	if err != nil {
		return nil, err
	}
	p.workdir = newWorkdir(st, s, b)
	p.overlay = overlay
	p.standIns = unknown.knownParts()
	return p, nil
}

// rootFiles returns the configuration files of the root module, with those that are generated.
func (st *stack) rootFiles() ([]configFile, error) {
	generated, err := st.generatedFiles()
	if err != nil {
		return nil, err
	}
	texts, sensitive := map[string][]byte{}, map[string]bool{}
	for _, g := range generated {
		if g.content == nil {
			return nil, fmt.Errorf("the content of the generated file %s is %w; "+
				"have the file refer to a variable instead, and give that the value in inputs", g.name, engine.ErrNotKnown)
		}
		texts[g.name], sensitive[g.name] = g.content, g.sensitive
	}
	files, _, err := st.configFiles(st.module.dir, texts)
	for i := range files {
		files[i].sensitive = sensitive[files[i].name]
	}
	return files, err
}

// backendIsUnknown reports whether the module's own backend block reads an unknown value.
func backendIsUnknown(root []configFile, overlay []extraFile) bool {
	root = slices.Clone(root)
	for i, f := range root {
		if j := slices.IndexFunc(overlay, func(o extraFile) bool { return o.name == f.name }); j >= 0 {
			root[i].src = overlay[j].content
		}
	}
	r := &references{parts: map[string]*part{}}
	_, _ = r.addModule("", ".", root) // the tool reports a faulty file
	return r.readersOfUnknown()["backend"]
}

// readersOfUnknown returns the parts that an unknown variable reaches by way of no resource.
// What a resource makes of one is for the tool to say, as in any plan.
func (r *references) readersOfUnknown() map[string]bool {
	var outputs []string
	for _, p := range r.parts {
		for _, need := range p.needs {
			if strings.HasPrefix(need, "module."+carrierName+".output.") {
				outputs = append(outputs, need)
			}
		}
	}
	return r.dependants(outputs, func(p *part) bool { return p.kind == "resource" })
}

// emptyBackend returns a local backend with no state, which goes when the session ends.
func (st *stack) emptyBackend(s *engine.Session) (*backend, error) {
	dir, err := s.TempPath("no-state")
	if err != nil {
		return nil, err
	}
	b := &backend{kind: "local", arguments: map[string]cty.Value{}}
	return b, st.placeLocal(b, dir, nil)
}

// prepare builds the mirror with its overlay, and has the tool install what that needs.
func (p *previewer) prepare(ctx context.Context, opts initOptions) error {
	if err := p.build(); err != nil {
		return err
	}
	if err := p.checkUnsaved(ctx); err != nil {
		return err
	}
	if err := p.checkErrored(); err != nil {
		return err
	}
	if err := p.init(ctx, opts); err != nil {
		return err
	}
	if len(p.overlay) == 0 {
		return nil
	}
	// An init that was for the real plans has not seen the carrier, and need not be repeated.
	if p.installedModules()[carrierName] == "" {
		cmd := p.command("get", "-no-color")
		cmd.Stdout = p.s.Log.Debug
		if err := p.s.Proc.Run(ctx, cmd); err != nil {
			return fmt.Errorf("%s get failed: %w", filepath.Base(p.tool), err)
		}
	}
	if !p.module.all.usesProviders {
		return nil
	}
	refs, err := p.references()
	if err == nil {
		p.blindProviders = refs.ofKind("provider", refs.readersOfUnknown())
	}
	return err
}

func (p *previewer) references() (_ *references, err error) {
	if p.refs == nil {
		p.refs, err = p.readReferences()
	}
	return p.refs, err
}

func (p *previewer) read(ctx context.Context, path string, planFile []byte) (*plan.Preview, *shownPlan, error) {
	shown, err := p.show(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	made := &plan.Plan{Exists: shown.exists(), ReadsOthers: p.module.all.readsState}
	if before := stateInPlan(planFile, "tfstate-prev"); before != nil {
		made.Exists = before.exists()
	}
	if err := shown.fill(made, false); err != nil {
		return nil, nil, err
	}
	made.Outputs = value.Store(p.withDeclared(value.Fields(made.Outputs.Value)))
	if len(p.overlay) > 0 {
		markTentative(made.Changes, shown.ResourceChanges)
		markTentativeRuns(made.Changes, shown.Invocations)
	}
	preview := made.AsPreview()
	preview.Omitted = shown.deferred()
	for _, key := range shown.unread {
		p.gaps = append(p.gaps, fmt.Sprintf("The tool's plan has %q, which this corbel cannot read.", key))
	}
	return preview, shown, nil
}

// markTentative marks each replace that nothing known calls for.
func markTentative(changes []plan.Change, shown []resourceChange) {
	byAddress := map[string]resourceChange{}
	for _, r := range shown {
		if r.Deposed == "" {
			byAddress[r.Address] = r
		}
	}
	for i, c := range changes {
		r := byAddress[c.Address]
		forcedByValues := len(r.Change.ReplacePaths) > 0 && r.Reason != "replace_because_tainted"
		if c.Action != plan.Replace || !forcedByValues && r.Reason != "replace_by_triggers" {
			continue
		}
		changes[i].Tentative = !slices.ContainsFunc(r.Change.replacePaths(), func(steps []string) bool {
			before, after := partAt(c.Before.Value, steps), partAt(c.After.Value, steps)
			return value.Known(after) || plan.Change{Before: value.Store(before), After: value.Store(after)}.HasKnownDifference()
		})
	}
}

// distrustBlindProviders notes what a provider may have got wrong. One that is not told its
// region or role goes by the environment's, so nothing that it reads can be relied on.
func (p *previewer) distrustBlindProviders(preview *plan.Preview) {
	if len(p.blindProviders) == 0 {
		return
	}
	hasRead := len(p.refs.ofKind("data", p.refs.dependants(p.blindProviders, nil))) > 0
	if preview.Exists || hasRead {
		preview.Outputs = value.Stored{}
		p.gaps = append(p.gaps, fmt.Sprintf("The configuration of %s is not known yet, so the state was not refreshed, "+
			"and what a data source read may be wrong.", strings.Join(p.blindProviders, " and ")))
	}
}
