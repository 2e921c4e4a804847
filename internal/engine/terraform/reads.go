package terraform

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/safehcl"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/tfreads"
	"github.com/corbel-iac/corbel/internal/value"
)

// addReads fills in what the tool reads besides the stack's source and settings.
func (st *stack) addReads(res *engine.Resolution) {
	fromFiles := sync.OnceValue(st.fileValues)
	found := st.findReads(fromFiles)
	if at := found.Opaque; at != nil {
		res.Opaque = fmt.Sprintf("%s:%d", st.display(at.File), at.Line)
	}
	for _, p := range slices.Concat(found.Reads, st.varFilesInArguments()) {
		switch {
		case st.isInSource(p.Abs(st.Root)):
		case st.Hosting != nil && !p.FromRoot():
			// No commit has a worker's own files, so nothing tells when they change.
			res.Opaque = cmp.Or(res.Opaque, p.Display())
		default:
			res.Reads = append(res.Reads, p)
		}
	}
	res.Environment = st.inputsInEnvironment(fromFiles)
}

func (st *stack) findReads(fromFiles func() map[string]cty.Value) tfreads.Result {
	inputs := value.Fields(st.Inputs)
	isOverruled := slices.ContainsFunc(st.extraArguments(), func(word string) bool {
		return strings.HasPrefix(word, "-var")
	})
	return tfreads.Find(tfreads.Module{
		Root:      st.Root,
		Dir:       st.module.dir,
		Workspace: st.Workspace,
		Files:     st.module.indexes,
		Given: func(name string) cty.Value {
			if isOverruled || !st.Inputs.IsKnown() {
				return cty.DynamicVal
			}
			if v, ok := inputs[name]; ok {
				return v
			}
			if v, ok := fromFiles()[name]; ok {
				return v
			}
			return st.valueInEnvironment(name)
		},
	})
}

// isInSource reports whether a change to a path is noticed already, as one to the source or to its commit.
func (st *stack) isInSource(abs string) bool {
	if st.isRemote() {
		return inside(abs, st.top)
	}
	return slices.ContainsFunc(st.module.dirs, func(dir string) bool {
		return inside(abs, dir) && !slices.ContainsFunc(strings.Split(abs[len(dir):], "/"), source.Ignored)
	})
}

// fileValues returns the values that the variable files give, in the order in which the tool loads them.
func (st *stack) fileValues() map[string]cty.Value {
	texts := map[string][]byte{}
	for _, path := range slices.Concat(st.module.tfvars, st.absVarFiles()) {
		texts[path], _ = textfile.Read(path, value.MaxOutputBytes) // the tool reports one that cannot be read
	}
	own := slices.Clone(st.module.tfvars)
	values := map[string]cty.Value{}
	generated, _ := st.generatedFiles() // reading the module has reported any fault
	for _, g := range generated {
		if !isAutoVars(g.name) {
			continue
		}
		path := filepath.Join(st.module.dir, g.name)
		own, texts[path] = append(own, path), g.content
		if g.content == nil {
			for name := range st.module.variables {
				values[name] = cty.DynamicVal
			}
			return values
		}
	}
	slices.SortFunc(own, func(a, b string) int { return strings.Compare(loadOrder(a), loadOrder(b)) })
	for _, path := range slices.Concat(own, st.absVarFiles()) {
		body, _ := parseBody(path, texts[path])
		for name, e := range argumentsOf(body) {
			values[name] = constantOrUnknown(e)
		}
	}
	return values
}

// loadOrder sorts terraform.tfvars before each *.auto.tfvars.
func loadOrder(path string) string {
	if name := filepath.Base(path); !strings.Contains(name, ".auto.") {
		return "0" + name
	}
	return "1" + filepath.Base(path)
}

func constantOrUnknown(e hcl.Expression) cty.Value {
	v, diags := e.Value(nil)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return v
}

// valueInEnvironment returns what TF_VAR_NAME gives a variable, or cty.NilVal.
func (st *stack) valueInEnvironment(name string) cty.Value {
	key := "TF_VAR_" + name
	for _, vars := range []cty.Value{st.Env.Value, st.Credentials.Value} {
		if vars != cty.NilVal && !vars.IsKnown() || !value.Known(value.Fields(vars)[key]) {
			return cty.DynamicVal
		}
	}
	if !hasVariable(st.env, key) {
		return cty.NilVal
	}
	text := proc.Getenv(st.env, key)
	if st.module.variables[name].takesText() {
		return cty.StringVal(text)
	}
	if safehcl.CheckNesting([]byte(text), key) != nil {
		return cty.DynamicVal
	}
	e, diags := hclsyntax.ParseExpression([]byte(text), key, hcl.InitialPos)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return constantOrUnknown(e)
}

func hasVariable(env []string, name string) bool {
	return slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

// argumentVariables add arguments to the commands that make and apply a plan.
var argumentVariables = []string{"TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"}

// harmlessFlags change how the tool works or prints, and never what it plans.
var harmlessFlags = []string{
	"-no-color", "-compact-warnings", "-concise", "-consolidate-warnings", "-consolidate-errors",
	"-input", "-lock", "-lock-timeout", "-parallelism", "-auto-approve", "-plugin-dir", "-lockfile",
}

func isHarmless(word string) bool {
	flag, _, _ := strings.Cut(word, "=")
	return slices.Contains(harmlessFlags, flag)
}

// extraArguments returns the words that the environment adds to a plan, with one dash for two.
func (st *stack) extraArguments() []string {
	text := " " + proc.Getenv(st.env, "TF_CLI_ARGS") + " " + proc.Getenv(st.env, "TF_CLI_ARGS_plan")
	return strings.Fields(plainArguments.Replace(text))
}

var plainArguments = strings.NewReplacer(`"`, "", "'", "", " --", " -")

func (st *stack) varFilesInArguments() (paths []source.Path) {
	words := st.extraArguments()
	for i, word := range words {
		path, ok := strings.CutPrefix(word, "-var-file=")
		if i > 0 && words[i-1] == "-var-file" {
			path, ok = word, true
		}
		if ok {
			paths = append(paths, source.Resolve(st.Root, st.module.dir, path))
		}
	}
	return paths
}

// inputsInEnvironment returns the variables of corbel's own environment that bear on the plan. Those
// that the stack sets are left out: its env is in its digest, and its credentials may change.
func (st *stack) inputsInEnvironment(fromFiles func() map[string]cty.Value) (entries []string) {
	own := value.Fields(st.Env.Value)
	maps.Copy(own, value.Fields(st.Credentials.Value))
	inputs := value.Fields(st.Inputs)
	for _, entry := range st.env {
		key, text, _ := strings.Cut(entry, "=")
		if _, isOwn := own[key]; isOwn {
			continue
		}
		name, isVariable := strings.CutPrefix(key, "TF_VAR_")
		v, isDeclared := st.module.variables[name]
		switch {
		case isVariable && isDeclared && !v.ephemeral:
			if inputs[name] == cty.NilVal && fromFiles()[name] == cty.NilVal {
				entries = append(entries, entry)
			}
		case slices.Contains(argumentVariables, key):
			if len(slices.DeleteFunc(strings.Fields(text), isHarmless)) > 0 {
				entries = append(entries, entry)
			}
		}
	}
	slices.Sort(entries)
	return entries
}
