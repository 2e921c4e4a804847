package eval

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval/funcs"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/safehcl"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// maxProbedTemplateBytes is the size of the largest template in which reads are looked for.
const maxProbedTemplateBytes = 64 << 20

// Reads is what a stack's expressions take from outside the configuration.
type Reads struct {
	// Files are read, or looked for. They need not exist.
	Files []source.Path
	// Variables are the names that are given to env().
	Variables []string
	// Lookups has a sum of what each call of command() prints, by its program and a sum of the call.
	Lookups map[string]string
	// FoundPaths has a sum of what each call of findup() or pathexpand() gives, by its name and a sum of the call.
	FoundPaths map[string]string
	// PossibleFiles and PossibleVariables fit a path or a name of which a part is not known yet.
	PossibleFiles     []source.Path
	PossibleVariables []*regexp.Regexp
	// Opaque, if set, is the place of such a path that too many files fit.
	Opaque string
}

// Reads returns all that a stack's expressions read with some outputs, which may be nil.
// r is the stack as it was evaluated with them.
func (p *Project) Reads(n *Node, r *Result, outputs Outputs, depth Depth) Reads {
	pr := p.newProbe(n, outputs, depth)
	pr.stack(r)
	return pr.result()
}

// UnsettledReads returns what the expressions whose values are not known will read. What
// the others read shows in their values, and so is in the digest already.
func (p *Project) UnsettledReads(n *Node, r *Result, outputs Outputs, depth Depth) Reads {
	pr := p.newProbe(n, outputs, depth)
	pr.onlyUnknown = true
	pr.stack(r)
	return pr.result()
}

// probe goes through expressions as evaluation does, but also where an unknown value makes
// evaluation stop: into a loop over it, a branch that hangs on it, or a template that is given it.
type probe struct {
	s           *scope
	onlyUnknown bool
	// skipsBulk and skipsSought are for FilesToWatch.
	skipsBulk, skipsSought bool
	reads                  Reads
	// possible is true within a template that may or may not be the one that is meant.
	possible bool
	seenVars map[string]bool
	// open has the templates that are being probed, and blind those that have been probed
	// with none of their variables known.
	open  []string
	blind map[string]bool
	// rounds counts those of all the loops that have been probed.
	rounds int
}

func (p *Project) newProbe(n *Node, outputs Outputs, depth Depth) *probe {
	return &probe{
		s:        &scope{p: p, node: n, outputs: outputs, depth: depth, selfOutputs: cty.DynamicVal},
		seenVars: map[string]bool{},
		blind:    map[string]bool{},
	}
}

func (pr *probe) result() Reads {
	r := pr.reads
	r.Files = slices.Compact(slices.Sorted(slices.Values(r.Files)))
	r.PossibleFiles = slices.Compact(slices.Sorted(slices.Values(r.PossibleFiles)))
	r.Variables = slices.Compact(slices.Sorted(slices.Values(r.Variables)))
	return r
}

func (pr *probe) stack(r *Result) {
	n := pr.s.node
	schema := &pr.s.p.Engine(n.Kind).Schema().Body
	for name, setting := range n.body.Attributes {
		final := r.Stack.Setting(name)
		isDropped := schema.Attribute(name) != nil && final.IsNull()
		if !isDropped {
			pr.attribute(config.AttributeSpec(schema, name), setting, final)
		}
	}
	for _, block := range n.body.Blocks {
		spec := config.BlockSpec(schema, block.Type)
		if spec == config.Common.Block("task") {
			continue
		}
		if spec.Scope == "" {
			pr.body(&spec.Body, block.Body)
			continue
		}
		for _, sc := range r.scopes {
			pr.s.extra = map[string]cty.Value{spec.Scope: sc.Value}
			pr.block(spec, block)
		}
		pr.s.extra = nil
	}
}

func (pr *probe) body(spec *engine.Body, body *config.Body) {
	for name, setting := range body.Attributes {
		pr.attribute(spec.Attribute(name), setting, cty.NilVal)
	}
	for _, block := range body.Blocks {
		pr.body(&spec.Block(block.Type).Body, block.Body)
	}
}

// attribute probes one attribute. spec is nil for one of a block that takes any.
func (pr *probe) attribute(spec *engine.Attribute, setting *config.Setting, final cty.Value) {
	if spec != nil && (spec.Credential || spec == config.Common.Attribute("depends_on")) {
		return
	}
	if spec != nil && spec.Static && pr.onlyUnknown {
		return // the graph was built from it, so it is known
	}
	if spec == config.Common.Attribute("for_each") && (!pr.forEachMayRead(setting) || pr.isBulkForEach(setting)) {
		return
	}
	eachExpression("", setting, final, func(_ string, e hclsyntax.Expression) {
		if spec != nil {
			pr.namedFiles(spec.Role, e)
		}
		if pr.mayRead(e) && (!pr.onlyUnknown || !value.Known(pr.value(e, nil))) {
			pr.walk(e, nil)
		}
	})
}

// namedFiles finds the files that a path or an argument may name once it is known.
func (pr *probe) namedFiles(role engine.Role, e hclsyntax.Expression) {
	roles := []engine.Role{engine.SourcePath, engine.SourceGlob, engine.LocalCommand, engine.LocalCheck}
	if !slices.Contains(roles, role) {
		return
	}
	elements := []hclsyntax.Expression{e}
	if list, ok := e.(*hclsyntax.TupleConsExpr); ok {
		elements = list.Exprs
	}
	for _, element := range elements {
		for _, sh := range pr.shapes(element, nil) {
			// Most arguments that start with an unknown part are no path, and would fit every file.
			if !sh.isKnown() && strings.Contains(sh[0], "/") {
				files, _ := pr.filesLike(append(slices.Clip(sh), ""), element.Range())
				pr.reads.PossibleFiles = append(pr.reads.PossibleFiles, files...)
			}
		}
	}
}

func (pr *probe) value(e hclsyntax.Expression, locals map[string]cty.Value) cty.Value {
	v, _ := pr.s.expr(e, locals) // evaluation itself reports a fault; here it gives an unknown value
	return value.Plain(v)
}

// mayRead reports whether a walk of an expression could find anything.
func (pr *probe) mayRead(e hclsyntax.Expression) (may bool) {
	if e == nil {
		return false
	}
	_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.FunctionCallExpr:
			may = may || readsOutside(n.Name)
		case *hclsyntax.ScopeTraversalExpr:
			may = may || pr.s.anyVar(n.Traversal, func(f varFacts) bool { return f.readsOutside })
		}
		return nil
	})
	return may
}

// forEachMayRead is mayRead for the stack's for_each. It is worked out once for all the instances,
// since it may have an entry for each.
func (pr *probe) forEachMayRead(setting *config.Setting) bool {
	return once(&pr.s.p.forEachReads, pr.s.node.Address.Group(), func() (may bool) {
		eachExpression("", setting, cty.NilVal, func(_ string, e hclsyntax.Expression) { may = may || pr.mayRead(e) })
		return may
	})
}

func (pr *probe) walk(e hclsyntax.Expression, locals map[string]cty.Value) {
	if e == nil {
		return
	}
	safehcl.VisitUntil(e, func(n hclsyntax.Node) bool {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			if _, local := locals["var"]; !local && n.Traversal.RootName() == "var" {
				pr.vars(n.Traversal)
			}
		case *hclsyntax.FunctionCallExpr:
			pr.call(n, locals)
		case *hclsyntax.ConditionalExpr:
			pr.conditional(n, locals)
			return true
		case *hclsyntax.ForExpr:
			pr.loop(n, locals)
			return true
		}
		return false
	})
}

func (pr *probe) vars(t hcl.Traversal) {
	for _, name := range pr.s.varsIn(t) {
		if _, overridden := pr.s.p.opts.override(name); overridden || pr.seenVars[name] {
			continue
		}
		pr.seenVars[name] = true
		if !pr.s.factsOf(name).readsOutside || pr.onlyUnknown && pr.s.isKnownOffline(name) || pr.isBulkVar(name) {
			continue
		}
		eachExpression("", pr.s.folder().Var(name), cty.NilVal, func(_ string, e hclsyntax.Expression) {
			if pr.mayRead(e) && (!pr.onlyUnknown || !pr.isKnownOffline(e)) {
				pr.walk(e, nil)
			}
		})
	}
}

// isKnownOffline reports whether Unsettled has the value of a var's expression.
func (pr *probe) isKnownOffline(e hclsyntax.Expression) bool {
	v, _ := (&scope{p: pr.s.p, node: pr.s.node, depth: Offline}).expr(e, nil)
	return value.Known(v)
}

func (pr *probe) conditional(e *hclsyntax.ConditionalExpr, locals map[string]cty.Value) {
	pr.walk(e.Condition, locals)
	if !pr.mayRead(e.TrueResult) && !pr.mayRead(e.FalseResult) {
		return
	}
	condition := pr.value(e.Condition, locals)
	if !condition.RawEquals(cty.False) {
		pr.walk(e.TrueResult, locals)
	}
	if !condition.RawEquals(cty.True) {
		pr.walk(e.FalseResult, locals)
	}
}

func (pr *probe) loop(e *hclsyntax.ForExpr, locals map[string]cty.Value) {
	pr.walk(e.CollExpr, locals)
	if !pr.mayRead(e.CondExpr) && !pr.mayRead(e.KeyExpr) && !pr.mayRead(e.ValExpr) {
		return
	}
	collection := pr.value(e.CollExpr, locals)
	if pr.rounds > funcs.MaxSteps {
		collection = cty.DynamicVal // one round that assumes nothing stands for all
	}
	eachRound(e, collection, locals, func(inner map[string]cty.Value) {
		pr.rounds++
		pr.walk(e.CondExpr, inner)
		if e.CondExpr == nil || !pr.value(e.CondExpr, inner).RawEquals(cty.False) {
			pr.walk(e.KeyExpr, inner)
			pr.walk(e.ValExpr, inner)
		}
	})
}

func (pr *probe) call(call *hclsyntax.FunctionCallExpr, locals map[string]cty.Value) {
	if !readsOutside(call.Name) || len(call.Args) == 0 {
		return
	}
	arguments := append(pr.arguments(call, locals), cty.DynamicVal, cty.DynamicVal)
	first := pr.shapes(call.Args[0], locals)
	if text, known := value.Text(arguments[0]); known {
		first = []shape{{text}} // the argument may be a list that is expanded
	}
	switch readings[call.Name] {
	case readsVariable:
		pr.variables(first)
	case readsCommand:
		pr.lookup(call, locals)
	case readsFileSet:
		pr.fileSets(call, first, arguments[1])
	case readsFoldersAbove:
		pr.findUp(call, arguments[0], arguments[1], locals)
	case readsHome:
		pr.foundPath(call, locals)
	case readsTemplateText:
		if text, ok := value.Text(arguments[0]); ok {
			pr.template([]byte(text), call.Range().Filename, arguments[1])
		}
	case readsFile:
		for _, sh := range first {
			pr.file(call, sh, arguments[1])
		}
	}
}

// arguments returns the values of a call's arguments.
func (pr *probe) arguments(call *hclsyntax.FunctionCallExpr, locals map[string]cty.Value) []cty.Value {
	var all []cty.Value
	for i, argument := range call.Args {
		if v := pr.value(argument, locals); call.ExpandFinal && i == len(call.Args)-1 {
			all = append(all, value.Elements(v)...)
		} else {
			all = append(all, v)
		}
	}
	return all
}

// lookup notes what a call of command() prints, and the files of the project that it names.
func (pr *probe) lookup(call *hclsyntax.FunctionCallExpr, locals map[string]cty.Value) {
	files := pr.files(call.Range())
	dir := config.ParentDir(call.Range().Filename)
	var argv []string
	for i, argument := range pr.arguments(call, locals) {
		text, _ := value.Text(argument)
		if i == 0 && call.Name == "commandin" {
			files.Dir = files.Abs(cty.StringVal(text))
			dir = string(source.Rel(files.Root, files.Dir))
			continue
		}
		argv = append(argv, text)
		named := source.Resolve(files.Root, files.Dir, text)
		info, err := os.Stat(named.Abs(files.Root))
		if err == nil && info.Mode().IsRegular() && named.FromRoot() {
			pr.add(named, false)
		}
	}
	if printed, known := value.Text(pr.value(call, locals)); known {
		if pr.reads.Lookups == nil {
			pr.reads.Lookups = map[string]string{}
		}
		sum := plan.Sum(append(argv, dir)...)
		pr.reads.Lookups[filepath.Base(argv[0])+" "+sum] = plan.Sum(printed)
	}
}

func (pr *probe) variables(names []shape) {
	for _, name := range names {
		if name.isKnown() && !pr.possible {
			pr.reads.Variables = append(pr.reads.Variables, name[0])
		} else {
			pr.reads.PossibleVariables = append(pr.reads.PossibleVariables, name.pattern())
		}
	}
}

// files returns the file functions as the file at a place sees them.
func (pr *probe) files(at hcl.Range) funcs.Files {
	cfg := pr.s.p.Config
	return funcs.Files{Root: cfg.Root, Dir: filepath.Join(cfg.Root, config.ParentDir(at.Filename)), Fence: cfg.Fence}
}

func (pr *probe) add(path source.Path, possible bool) {
	if possible || pr.possible {
		pr.reads.PossibleFiles = append(pr.reads.PossibleFiles, path)
	} else {
		pr.reads.Files = append(pr.reads.Files, path)
	}
}

// file notes what a call that takes one path reads. vars are those of a template.
func (pr *probe) file(call *hclsyntax.FunctionCallExpr, path shape, vars cty.Value) {
	root := pr.s.p.Config.Root
	for _, found := range pr.filesForCall(path, call.Range()) {
		pr.add(found, !path.isKnown())
		if call.Name == "jinjafile" {
			pr.jinjaIncludes(found, !path.isKnown(), call.Range())
		}
		if call.Name != "templatefile" || !templateMayRead(found.Abs(root)) {
			continue
		}
		text, err := readTemplate(found.Abs(root))
		name, _ := filepath.Rel(root, found.Abs(root)) // both are absolute
		if err == nil {
			outer := pr.possible
			pr.possible = outer || !path.isKnown()
			pr.template(text, name, vars)
			pr.possible = outer
		}
	}
}

func readTemplate(abs string) ([]byte, error) {
	text, err := textfile.ReadRaw(abs, maxProbedTemplateBytes)
	if err != nil {
		return nil, err
	}
	return textfile.Clean(text)
}

// templateMayRead reports whether a probe of a template file could find anything. The answer
// is remembered for a large one, which every stack may render.
func templateMayRead(abs string) bool {
	answer, _ := funcs.OnceForFile("may read", abs, func() (string, error) { // evaluation reports a fault
		text, err := readTemplate(abs)
		if err != nil {
			return "", err
		}
		e, err := funcs.ParseTemplate(text, "")
		return strconv.FormatBool(err == nil && callsAny(e, readsOutside)), nil
	})
	return answer.AsString() == "true"
}

func (pr *probe) filesForCall(path shape, at hcl.Range) []source.Path {
	files, complete := pr.filesLike(path, at)
	if !complete && pr.reads.Opaque == "" {
		pr.reads.Opaque = config.Place(at)
	}
	return files
}

func (pr *probe) fileSets(call *hclsyntax.FunctionCallExpr, folders []shape, pattern cty.Value) {
	files := pr.files(call.Range())
	for _, folder := range folders {
		if !folder.isKnown() || !pattern.IsKnown() {
			for _, found := range pr.filesForCall(folder.followedBy(shape{"/", ""}), call.Range()) {
				pr.add(found, true)
			}
			continue
		}
		names, err := files.Table()["fileset"].Call([]cty.Value{cty.StringVal(folder[0]), pattern})
		if err != nil {
			continue
		}
		for _, name := range texts(names) {
			pr.add(source.Resolve(files.Root, files.Dir, folder[0]).Join(name), false)
		}
	}
}

// template probes a template whose paths start at the folder of a file, named from the root.
func (pr *probe) template(text []byte, name string, vars cty.Value) {
	key := name + "\x00" + source.Hash(text)
	if pr.possible || slices.Contains(pr.open, key) {
		// One visit that assumes nothing stands for all, and so ends a recursion.
		if pr.blind[key] {
			return
		}
		pr.blind[key] = true
		vars = cty.DynamicVal
	}
	e, err := funcs.ParseTemplate(text, name)
	if err != nil {
		return
	}
	locals := map[string]cty.Value{}
	for _, t := range e.Variables() {
		locals[t.RootName()] = cty.DynamicVal
	}
	maps.Copy(locals, value.Fields(vars))
	pr.open = append(pr.open, key)
	pr.walk(e, locals)
	pr.open = pr.open[:len(pr.open)-1]
}
