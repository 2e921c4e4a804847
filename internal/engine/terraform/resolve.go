package terraform

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

const lockFileName = ".terraform.lock.hcl"

var workspaceName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.~+@=-]*$`)

// display returns a path on disk as messages show it.
func (st *stack) display(abs string) string { return source.Rel(st.top, abs).Display() }

func decode(es *engine.Stack, env []string) (*stack, error) {
	st := &stack{Stack: es, env: env, top: es.Root}
	if err := es.Decode(&st.settings); err != nil {
		return nil, err
	}
	if v := st.Inputs; v.IsKnown() && !v.IsNull() && !value.IsMap(v) {
		return nil, es.Errorf([]string{"inputs"}, "Wrong type of value",
			"inputs must be a map, such as { name = \"x\" }.")
	}
	if st.Workspace == "" {
		st.Workspace = proc.Getenv(es.Environ(), "TF_WORKSPACE")
	}
	if st.Workspace == "" {
		st.Workspace = "default"
	} else if !workspaceName.MatchString(st.Workspace) {
		return nil, es.Errorf([]string{"workspace"}, "Invalid workspace",
			"%q cannot be a workspace's name. Use letters, digits, - and _.", st.Workspace)
	}
	st.expandSource()
	st.followLink()
	return st, nil
}

// followLink replaces a module path that goes through a symbolic link with the real
// one, because that is where ../ starts when the tool runs without corbel. A snapshot
// has no links, so the real path is pinned.
func (st *stack) followLink() {
	if pinned := st.Pins["folder"]; pinned != "" && st.Checkout != "" {
		st.Module = source.Path(pinned)
	} else if st.Checkout == "" && !st.isRemote() && st.Module.FromRoot() {
		real, err := filepath.EvalSymlinks(st.Abs(st.Module))
		if err != nil || real == st.Abs(st.Module) {
			return
		}
		if root, err := filepath.EvalSymlinks(st.Root); err == nil && source.Rel(root, real) != st.Module {
			st.Module = source.Rel(root, real)
			st.Pins = map[string]string{"folder": string(st.Module)}
		}
	}
}

// load reads a stack's settings and module, fetching the module if need be.
func (e *Engine) load(ctx context.Context, s *engine.Session) (*stack, error) {
	e.resolved.Delete(s.Stack.ID)
	st, err := decode(s.Stack, s.Proc.Env)
	if err != nil {
		return nil, err
	}
	st.inits = &e.inits
	if st.IsExternalWithout("source") {
		return st, e.readEmptyModule(st, s)
	}
	dir, err := e.moduleFolder(ctx, s, st)
	if err != nil {
		return nil, err
	}
	return st, e.readModule(st, dir)
}

// readEmptyModule stands in for the module of a stack whose state is only read.
func (e *Engine) readEmptyModule(st *stack, s *engine.Session) error {
	st.top = filepath.Join(s.Dirs.Work, "external")
	st.Module = source.Rel(st.ProjectRoot(), st.FolderOf())
	err := errors.Join(os.MkdirAll(st.top, 0o700), os.WriteFile(filepath.Join(st.top, "empty.tf"), nil, 0o600))
	if err != nil {
		return err
	}
	return e.readModule(st, st.top)
}

// asResolved returns what Resolve read of this same Stack value, or nil if there is no such reading.
func (e *Engine) asResolved(es *engine.Stack) *stack {
	if st, ok := e.resolved.Load(es.ID); ok && st.(*stack).Stack == es {
		return st.(*stack)
	}
	return nil
}

// lockPath returns where the lock file is kept, and whether corbel may write it.
func (st *stack) lockPath() (path string, writable bool) {
	if st.LockFile != "" {
		return st.Abs(st.LockFile), st.Checkout == ""
	}
	return st.moduleLock(), st.Checkout == "" && !st.isRemote()
}

func (st *stack) moduleLock() string { return filepath.Join(st.module.dir, lockFileName) }

// hasNoPlaceForLock reports whether a lock file that the tool writes cannot be kept in the project.
func (st *stack) hasNoPlaceForLock() bool { return st.isRemote() && st.LockFile == "" }

// Resolve adds the local child modules to the source, works out what else the module reads,
// pins a remote source, and checks the inputs against the module's variables.
func (e *Engine) Resolve(ctx context.Context, s *engine.Session) (engine.Resolution, error) {
	var res engine.Resolution
	st, err := e.load(ctx, s)
	if err != nil {
		return res, err
	}
	e.resolved.Store(st.ID, st)
	m := st.module
	res.Pins = st.Pins
	if !st.isRemote() {
		for _, abs := range slices.Concat(m.dirs, m.outside) {
			rel, _ := filepath.Rel(m.dir, abs) // both are absolute
			res.Source = append(res.Source, st.Module.Join(rel))
		}
	}
	res.Source = append(res.Source, st.overlaySource()...)
	st.addReads(&res)
	if st.LockFile != "" {
		res.Generated = []source.Path{st.LockFile}
	} else if !st.isRemote() {
		res.Generated = []source.Path{st.Module.Join(lockFileName)}
	}
	var diags hcl.Diagnostics
	for _, name := range value.Keys(st.Inputs) {
		switch _, declared := m.variables[name]; {
		case declared || m.incomplete:
		case st.Origin("inputs", name).Inherited || st.InputStyle == styleTFVar:
			res.Unused = append(res.Unused, [2]string{"inputs", name})
		default:
			hint := suggest.OrList(name, slices.Collect(maps.Keys(m.variables)), "variables")
			diags = append(diags, st.Errorf([]string{"inputs", name}, "Unknown input",
				"The module %s has no variable %q.%s", st.display(m.dir), name, hint)...)
		}
	}
	if _, err := st.backend(""); !errors.Is(err, engine.ErrNotKnown) {
		if more, ok := errors.AsType[hcl.Diagnostics](err); ok {
			diags = append(diags, more...)
		}
	}
	if diags.HasErrors() {
		return res, diags
	}
	return res, nil
}

// Validate reports the module's syntax errors, and the variables that nothing in
// the configuration sets.
func (e *Engine) Validate(ctx context.Context, s *engine.Session) hcl.Diagnostics {
	st, err := e.load(ctx, s)
	if err != nil {
		return nil // Resolve has reported it, or the module is not known yet
	}
	b, _ := st.backend(s.StateDir()) // likewise
	diags := slices.Concat(st.module.all.diags, st.warnings(b))
	given := value.Fields(st.Inputs)
	files := slices.Clone(st.module.tfvars)
	for _, p := range st.VarFiles {
		files = append(files, st.Abs(p))
	}
	inFiles := variablesIn(files)
	for name, v := range st.module.variables {
		_, inInputs := given[name]
		isSet := inInputs || inFiles[name] != "" || proc.Getenv(st.env, "TF_VAR_"+name) != ""
		if v.Required && !isSet && st.Inputs.IsKnown() {
			diags = append(diags, st.warningf(nil, "Missing input",
				"The module %s needs a value for %q. Add it to inputs, unless TF_VAR_%[2]s will be set.",
				st.display(st.module.dir), name)...)
		}
	}
	return diags
}

// variablesIn returns the variables that some files set, each with its last file.
// The tool reports a file that cannot be read.
func variablesIn(paths []string) map[string]string {
	set := map[string]string{}
	for _, path := range paths {
		src, _ := textfile.Read(path, value.MaxOutputBytes)
		body, _ := parseBody(path, src)
		for name := range argumentsOf(body) {
			set[name] = path
		}
	}
	return set
}

// OutputNames lists the outputs of a local module.
func (e *Engine) OutputNames(es *engine.Stack) (names []string, certain bool) {
	st, err := decode(es, proc.MergeEnv(os.Environ(), es.Environ()))
	if err != nil || st.Module == "" || st.isRemote() || e.readModule(st, st.Abs(st.Module)) != nil {
		return nil, false
	}
	return slices.Collect(maps.Keys(st.module.outputs)), !st.module.incomplete
}

// Describe lists the module's variables and outputs.
func (e *Engine) Describe(ctx context.Context, s *engine.Session) (engine.Description, error) {
	var d engine.Description
	st, err := e.load(ctx, s)
	if errors.Is(err, engine.ErrNotKnown) {
		return d, nil
	}
	if err != nil {
		return d, err
	}
	for _, name := range slices.Sorted(maps.Keys(st.module.variables)) {
		d.Inputs = append(d.Inputs, st.module.variables[name].Field)
	}
	for _, name := range slices.Sorted(maps.Keys(st.module.outputs)) {
		d.Outputs = append(d.Outputs, st.module.outputs[name])
	}
	return d, nil
}
