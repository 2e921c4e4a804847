package terraform

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// backend is where a stack's state is, with every argument from every source.
type backend struct {
	kind      string
	arguments map[string]cty.Value
	// own is true if the module's own backend block is used, so that corbel writes none.
	own bool
	// statePath is the state's file, for the local backend.
	statePath string
}

// locationArguments lists, for each backend, the arguments that say which state is
// meant. Unless the first of them is set, corbel cannot tell the location.
var locationArguments = map[string][]string{
	"s3":         {"key", "bucket", "endpoint", "endpoints", "workspace_key_prefix"},
	"gcs":        {"bucket", "prefix", "storage_custom_endpoint"},
	"azurerm":    {"key", "storage_account_name", "container_name"},
	"oss":        {"bucket", "prefix", "key"},
	"cos":        {"bucket", "prefix", "key"},
	"oci":        {"bucket", "namespace", "key", "workspace_key_prefix"},
	"consul":     {"path", "address", "datacenter"},
	"kubernetes": {"secret_suffix", "namespace", "host", "config_context"},
	"http":       {"address"},
	"remote":     {"workspaces", "hostname", "organization"},
	"cloud":      {"workspaces", "hostname", "organization"},
}

// defaultKey gives the argument that keeps each stack's state apart. These must
// never change: state is found by them.
func defaultKey(kind string, id engine.Identity) (argument, text string) {
	switch kind {
	case "s3", "azurerm", "oss", "cos", "oci":
		return "key", id.Key() + "/terraform.tfstate"
	case "consul":
		return "path", id.Key() + "/terraform.tfstate"
	case "gcs":
		return "prefix", id.Key()
	case "kubernetes":
		return "secret_suffix", id.Slug('-', 40) + "-state" // it may not end in a number
	case "pg":
		return "schema_name", "corbel_" + id.Slug('_', 56)
	}
	return "", ""
}

func (b *backend) text(argument string) string {
	text, _ := value.Text(b.arguments[argument])
	return text
}

// backend works out the backend. stateDir is the folder for default local state.
func (st *stack) backend(stateDir string) (*backend, error) {
	b := &backend{kind: "local", arguments: map[string]cty.Value{}}
	block, declared, err := st.hostedBackend()
	switch {
	case err != nil:
		return nil, err
	case !value.Known(block):
		return nil, fmt.Errorf("backend is %w", engine.ErrNotKnown)
	case !block.IsNull():
		b.arguments = value.Fields(block)
		b.kind = b.text(engine.LabelKey)
		delete(b.arguments, engine.LabelKey)
		if err := st.addDeclaredArguments(b); err != nil {
			return nil, err
		}
		if !hclsyntax.ValidIdentifier(b.kind) {
			return nil, st.Errorf([]string{"backend"}, "Invalid backend",
				"%q is not a type of backend, such as \"s3\" or \"pg\".", b.kind)
		}
	case declared != nil:
		b.kind, b.own = declared.kind, true
		for name, e := range declared.arguments {
			b.arguments[name] = st.evaluateAtInit(e)
		}
	case len(st.BackendConfig) > 0:
		return nil, st.Errorf([]string{"backend_config"}, "No backend to configure",
			"Neither the stack nor its module has a backend block. Add one, even if it is empty: backend \"s3\" {}")
	}
	fromFiles, err := st.backendFiles()
	if err != nil {
		return nil, err
	}
	maps.Copy(b.arguments, fromFiles)
	argument, text := defaultKey(b.kind, st.Identity)
	if !b.own && !st.BackendPartial && argument != "" && b.text(argument) == "" {
		b.arguments[argument] = cty.StringVal(text)
	}
	if b.kind == "local" {
		// A server without PostgreSQL keeps corbel's default local state on its own disk.
		isDefault := !b.own && len(b.arguments) == 0
		err := st.CheckLocalState("backend")
		if err != nil && (!isDefault || st.Hosting.Database != nil) {
			return nil, err
		}
		return b, st.placeLocal(b, stateDir, fromFiles)
	}
	return b, nil
}

// addDeclaredArguments gives a partial backend what only the module's own block has.
func (st *stack) addDeclaredArguments(b *backend) error {
	declared := st.module.backend
	if !st.BackendPartial || declared == nil || declared.kind != b.kind {
		return nil
	}
	for name, e := range declared.arguments {
		if b.arguments[name] == cty.NilVal {
			b.arguments[name] = st.evaluateAtInit(e)
		}
		if !value.Known(b.arguments[name]) {
			return st.Errorf([]string{"backend_partial"}, "Backend argument cannot be told",
				"Only the tool can work out %s in the module's backend block. Set it in the stack's too.", name)
		}
	}
	return nil
}

func (st *stack) backendFiles() (map[string]cty.Value, error) {
	arguments := map[string]cty.Value{}
	for _, p := range st.BackendConfig {
		src, err := textfile.Read(st.Abs(p), value.MaxOutputBytes)
		if err != nil {
			return nil, err
		}
		body, diags := parseBody(p.Display(), src)
		for name, e := range argumentsOf(body) {
			v, more := e.Value(nil)
			diags = append(diags, more...)
			if isBackendCredential(name) {
				v = v.Mark(value.Sensitive)
			}
			arguments[name] = v
		}
		if diags.HasErrors() {
			return nil, diags
		}
	}
	return arguments, nil
}

// placeLocal makes the local backend's paths absolute, so that no state lands in
// the mirror. Paths that the module itself gives start from its real folder, as
// they would without corbel.
func (st *stack) placeLocal(b *backend, stateDir string, fromFiles map[string]cty.Value) error {
	if !value.Known(cty.ObjectVal(b.arguments)) {
		if !value.Known(st.Inputs) {
			return fmt.Errorf("the path of the module's local backend is %w", engine.ErrNotKnown)
		}
		return st.Errorf(nil, "State path cannot be told",
			"The module's local backend has a path that only the tool can work out. Give the stack a backend \"local\" block with that path.")
	}
	moduleDir := stateDir
	if !st.isRemote() {
		moduleDir = st.Module.Abs(st.ProjectRoot())
	}
	resolve := func(argument, fallback string) string {
		_, inFile := fromFiles[argument]
		switch written := b.text(argument); {
		case b.own || inFile:
			return source.Resolve(st.ProjectRoot(), moduleDir, cmp.Or(written, fallback)).Abs(st.ProjectRoot())
		case written != "":
			return source.Resolve(st.ProjectRoot(), st.FolderOf("backend", argument), written).Abs(st.ProjectRoot())
		}
		return filepath.Join(stateDir, fallback)
	}
	path := resolve("path", "terraform.tfstate")
	workspaces := resolve("workspace_dir", "terraform.tfstate.d")
	b.own, b.statePath = false, path
	b.arguments["path"] = cty.StringVal(path)
	b.arguments["workspace_dir"] = cty.StringVal(workspaces)
	if st.Workspace != "default" {
		b.statePath = filepath.Join(workspaces, st.Workspace, "terraform.tfstate")
	}
	return nil
}

// sensitive reports whether the tool would keep a secret in its data folder.
func (b *backend) sensitive() bool {
	for name, v := range b.arguments {
		if value.IsSensitive(v) && (b.own || b.kind != "pg" || name != "conn_str") {
			return true
		}
	}
	return false
}

// overrideFile is the block that replaces the module's own backend.
func (b *backend) overrideFile() extraFile {
	f := hclwrite.NewEmptyFile()
	body := f.Body().AppendNewBlock("terraform", nil).Body().AppendNewBlock("backend", []string{b.kind}).Body()
	for _, name := range slices.Sorted(maps.Keys(b.arguments)) {
		switch v := value.Plain(b.arguments[name]); {
		case b.kind == "pg" && name == "conn_str":
		case name == "workspaces" || name == "exec" || name == "assume_role" && b.kind != "s3":
			nested := body.AppendNewBlock(name, nil).Body()
			fields := value.Fields(v)
			for _, key := range value.Keys(v) {
				if hclsyntax.ValidIdentifier(key) {
					nested.SetAttributeValue(key, fields[key])
				}
			}
		default:
			body.SetAttributeValue(name, v)
		}
	}
	return extraFile{name: ownPrefix + "override.tf", content: f.Bytes(), sensitive: b.sensitive()}
}

func (st *stack) target(b *backend) engine.Target {
	switch b.kind {
	case "local":
		return engine.Target{Location: source.Resolve(st.ProjectRoot(), "", b.statePath).Display(), Exclusive: true}
	case "pg":
		return newPostgres(st, b).target()
	}
	names := locationArguments[b.kind]
	if names == nil {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(b.arguments)), isBackendCredential)
	}
	exclusive := len(names) > 0 && b.arguments[names[0]] != cty.NilVal
	var parts []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		v, set := b.arguments[name]
		if !set || v.IsNull() || name == "workspace_key_prefix" && st.Workspace == "default" {
			continue
		}
		text, isText := value.Text(v)
		if u, err := url.Parse(text); err == nil && u.User != nil {
			u.User = nil
			text = u.String()
		}
		if !isText {
			text = string(value.Canonical(v))
		}
		if value.IsSensitive(v) {
			text = "#" + plan.Sum(text)[:16]
		}
		exclusive = exclusive && value.Known(v)
		parts = append(parts, name+"="+text)
	}
	if st.Workspace != "default" {
		parts = append(parts, "workspace="+st.Workspace)
	}
	return engine.Target{Location: b.kind + "(" + strings.Join(parts, ", ") + ")", Exclusive: exclusive}
}

// Target is the state's location.
func (e *Engine) Target(ctx context.Context, s *engine.Session) (engine.Target, error) {
	st := e.asResolved(s.Stack)
	if st == nil {
		var err error
		st, err = e.load(ctx, s)
		if err != nil {
			return engine.Target{}, err
		}
	}
	b, err := st.backend(s.StateDir())
	if err != nil {
		return engine.Target{}, err
	}
	return st.target(b), nil
}

// ExclusiveLocation is the state's location, if that can be told without a fetch.
// It is empty for the default location, which no two stacks can share.
func (e *Engine) ExclusiveLocation(es *engine.Stack) string {
	const defaultDir = "/\x00"
	st := e.asResolved(es)
	e.resolved.Delete(es.ID) // st is changed below
	if st == nil {
		st = e.readOffline(es)
	}
	if st == nil || !value.Known(es.Env.Value) {
		return ""
	}
	// Credentials say nothing of where a state is, except pg's.
	if arguments := value.Fields(st.Backend); len(arguments) > 0 {
		maps.DeleteFunc(arguments, func(name string, _ cty.Value) bool {
			return name != "conn_str" && isBackendCredential(name)
		})
		st.Backend = cty.ObjectVal(arguments)
	}
	b, err := st.backend(defaultDir)
	if err != nil || strings.HasPrefix(b.statePath, defaultDir) {
		return ""
	}
	if b.kind == "pg" && !value.Known(es.Credentials.Value) {
		return ""
	}
	if target := st.target(b); target.Exclusive {
		return target.Location
	}
	return ""
}

// readOffline reads enough of a stack to tell its backend. It returns nil if that
// would take a fetch, or if the stack is faulty.
func (e *Engine) readOffline(es *engine.Stack) *stack {
	st, err := decode(es, proc.MergeEnv(os.Environ(), es.Environ()))
	if err != nil {
		return nil
	}
	st.module = &module{}
	if !st.Backend.IsNull() && !st.BackendPartial {
		return st
	}
	if st.isRemote() || e.readModule(st, st.Abs(st.Module)) != nil {
		return nil
	}
	return st
}
