package eval

import (
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// maxWatchedFiles is the most files that a fixed value may read and still have them watched.
const maxWatchedFiles = 32

// FilesToWatch returns the Files of Reads, for noticing an edit while a run is applying.
//
// It leaves out the files of a for_each or a shared var that reads many, such as one for each stack,
// because every stack would then check them all. That is safe: such a value is fixed. It has been worked
// out once and compared with the plan, and no later edit can change it.
//
// The files that findup() looks for are among them only if withSought is true.
func (p *Project) FilesToWatch(n *Node, r *Result, outputs Outputs, withSought bool) []source.Path {
	pr := p.newProbe(n, outputs, Full)
	pr.skipsBulk, pr.skipsSought = true, !withSought
	pr.stack(r)
	return pr.result().Files
}

// isBulkForEach reports whether the probe is to pass over the stack's for_each.
func (pr *probe) isBulkForEach(setting *config.Setting) bool {
	return pr.skipsBulk && once(&pr.s.p.bulkReads, pr.s.node.Address.Group(), func() bool { return pr.readsMany(setting) })
}

// isBulkVar reports whether the probe is to pass over a var.
func (pr *probe) isBulkVar(name string) bool {
	facts := pr.s.factsOf(name)
	if !pr.skipsBulk || facts.isLocal {
		return false
	}
	key := folderVar{facts.home, name, Full}
	return once(&pr.s.p.bulkReads, key, func() bool { return pr.isFixed(key) && pr.readsMany(pr.s.folder().Var(name)) })
}

// isFixed evaluates a var, and reports whether every stack will now be given that same value.
// A plan's digest may hold the value as it is offline, so that must be the same too.
func (pr *probe) isFixed(key folderVar) bool {
	at := func(depth Depth) cty.Value {
		got, _ := (&scope{p: pr.s.p, node: pr.s.node, depth: depth}).variable(key.name, hcl.Range{})
		return got.value
	}
	if !pr.s.isKnownOffline(key.name) || !value.Same(at(Offline), at(Full)) {
		return false
	}
	_, isKept := pr.s.p.folderVars.Load(key)
	return isKept
}

func (pr *probe) readsMany(setting *config.Setting) bool {
	alone := pr.s.p.newProbe(pr.s.node, pr.s.outputs, Full)
	eachExpression("", setting, cty.NilVal, func(_ string, e hclsyntax.Expression) { alone.walk(e, nil) })
	return len(alone.result().Files) > maxWatchedFiles
}

// once returns what work gives, and calls it only once for each key.
func once(answers *sync.Map, key any, work func() bool) bool {
	answer, _ := answers.LoadOrStore(key, sync.OnceValue(work))
	return answer.(func() bool)()
}
