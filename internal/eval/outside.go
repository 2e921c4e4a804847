package eval

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// reading is what a function takes from outside the configuration.
type reading int

const (
	readsNothing reading = iota
	// readsFile is of a function whose first argument is the path of a file.
	readsFile
	readsFileSet
	// readsTemplateText is of a function that is given a template, which may call any of the others.
	readsTemplateText
	readsVariable
	readsCommand
	readsFoldersAbove
	readsHome
)

// readings has every function that is not among funcs.Pure, as a test checks. A call that is missing
// here would let a plan be applied although what it reads has changed.
var readings = map[string]reading{
	"file": readsFile, "filebase64": readsFile, "fileexists": readsFile, "sops": readsFile,
	"filemd5": readsFile, "filesha1": readsFile, "filesha256": readsFile, "filesha512": readsFile,
	"filebase64sha256": readsFile, "filebase64sha512": readsFile, "templatefile": readsFile, "jinjafile": readsFile,

	"fileset":        readsFileSet,
	"templatestring": readsTemplateText,
	"env":            readsVariable,
	"command":        readsCommand,
	"commandin":      readsCommand,
	"findup":         readsFoldersAbove,
	"pathexpand":     readsHome,

	// A key can only open a ciphertext or fail to, and the others work on their arguments alone.
	"decrypt": readsNothing, "sensitive": readsNothing, "abspath": readsNothing, "relpath": readsNothing,
}

func readsOutside(function string) bool { return readings[function] != readsNothing }

// readsContent is readsOutside without the functions that only give a path. Those do not widen an edge from
// some entries of an output to all of it: a saved plan that has seen just the entries would then look stale.
func readsContent(function string) bool {
	return readsOutside(function) && readings[function] != readsFoldersAbove && readings[function] != readsHome
}

// foundPath notes the path that a call gives, or that it gives none, if its arguments are known.
func (pr *probe) foundPath(call *hclsyntax.FunctionCallExpr, locals map[string]cty.Value) {
	arguments := cty.TupleVal(pr.arguments(call, locals))
	if !value.Known(arguments) {
		return
	}
	if pr.reads.FoundPaths == nil {
		pr.reads.FoundPaths = map[string]string{}
	}
	root := pr.s.p.Config.Root
	sum := plan.Sum(config.ParentDir(call.Range().Filename), string(writtenForm(arguments, root)))
	pr.reads.FoundPaths[call.Name+" "+sum] = plan.Sum(string(writtenForm(pr.value(call, locals), root)))
}

// findUp notes what a call of findup() finds, and the files that it looks for. start is its first argument.
func (pr *probe) findUp(call *hclsyntax.FunctionCallExpr, start, name cty.Value, locals map[string]cty.Value) {
	pr.foundPath(call, locals)
	if pr.skipsSought {
		return
	}
	dir, isDirKnown := value.Text(start)
	text, isNameKnown := value.Text(name)
	if isDirKnown && isNameKnown {
		pr.filesAbove(call, dir, text)
		return
	}
	names := []shape{anyText}
	if isNameKnown {
		names = []shape{{text}}
	} else if len(call.Args) > 1 && !call.ExpandFinal {
		names = pr.shapes(call.Args[1], locals)
	}
	for _, sh := range names {
		for _, found := range pr.filesForCall(anyText.followedBy(sh), call.Range()) {
			pr.add(found, true)
		}
	}
}

// filesAbove notes the files of the project that findup() looks for, up to the one that it finds.
func (pr *probe) filesAbove(call *hclsyntax.FunctionCallExpr, start, name string) {
	if pr.onlyUnknown && !pr.possible {
		return // FoundPaths tells all that matters to a plan, and an edit to the file is not that
	}
	files := pr.files(call.Range())
	for dir := files.Abs(cty.StringVal(start)); dir != files.Root && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		path := filepath.Join(dir, name)
		if !source.Resolve(files.Root, dir, path).FromRoot() {
			return
		}
		for _, file := range pr.filesForCall(shape{path}, call.Range()) {
			pr.add(file, false)
		}
		if source.Exists(path) {
			return
		}
	}
}
