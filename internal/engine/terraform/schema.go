// Package terraform is the kind of stack that is a module of OpenTofu or
// Terraform. The tool runs in a mirror of the source tree, so that many stacks
// can share one module and none writes to it.
package terraform

import (
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/source"
)

// Engine is the terraform kind.
type Engine struct {
	// files holds each parsed file by its content, and commits each git ref that
	// has been looked up, so that stacks that share them agree.
	files   sync.Map
	commits sync.Map
	// releases holds the version that each constraint on a registry's module came to, and
	// lockFiles each lock file that `corbel lock` has completed.
	releases  sync.Map
	lockFiles sync.Map
	// resolved holds, by id, each stack as Resolve last read it. Target and ExclusiveLocation
	// are asked next about the same value, and need not read its module again. The second of
	// them drops the entry, as does any other reading of the stack.
	resolved sync.Map
	inits    initTurns
}

// New returns the engine.
func New() *Engine { return &Engine{} }

// backendCredentials are the arguments, of any backend, that are used to sign in.
var backendCredentials = []string{
	"conn_str", "password", "http_auth", "token", "access_token", "access_key", "secret_key", "secret_id",
	"security_token", "sas_token", "client_secret", "client_certificate_password", "oidc_token",
	"oidc_request_token", "credentials", "encryption_key", "sse_customer_key", "client_key",
	"client_private_key_pem", "private_key", "private_key_password", "client_certificate", "customer_provided_key",
}

// digestedCredentials are those of them that the first release took for ordinary arguments. They
// stay in the digest, so that the plans which it saved still apply.
var digestedCredentials = []string{"client_certificate", "customer_provided_key"}

func isBackendCredential(argument string) bool { return slices.Contains(backendCredentials, argument) }

var schema = sync.OnceValue(func() *engine.Schema {
	var credentials []engine.Attribute
	for _, name := range backendCredentials {
		isDigested := slices.Contains(digestedCredentials, name)
		credentials = append(credentials, engine.Attribute{
			Name:       name,
			Type:       cty.String,
			Credential: !isDigested,
			Sensitive:  isDigested,
			Doc:        "For the backends that take it.",
		})
	}
	credentials[0].Doc = "For `pg`. It reaches the tool in the environment alone."
	paths := cty.List(cty.String)
	return &engine.Schema{
		Doc:            "A root module of OpenTofu or Terraform.",
		Targetable:     true,
		TargetContains: targetContains,
		SeesDrift:      true,
		External: &engine.External{
			Source: "source", Settings: []string{"backend", "backend_config", "workspace", "binary", "generate"},
		},
		Body: engine.Body{
			Attributes: []engine.Attribute{
				{Name: "source", Type: cty.String, Required: true, Role: engine.SourcePath, IsRemote: isShortSource,
					Doc: "The module's folder; a git address such as `git::URL//DIR?ref=REF`, `github.com/ORG/REPO//DIR` or `git@HOST:PATH//DIR`; or a registry's `[HOST/]NAMESPACE/NAME/SYSTEM[//DIR]`."},
				{Name: "version", Type: cty.String,
					Doc: "The version of a registry's module, or a constraint such as `\"~> 5.1\"`, of which each plan takes the newest. A registry's module must have it."},
				{Name: "inputs", Type: cty.DynamicPseudoType,
					Doc: "Values for the module's variables. They win over `var_files` and the module's own tfvars."},
				{Name: "input_style", Type: cty.String, Static: true, OneOf: []string{"file", styleTFVar},
					Doc: "With `tf_var`, inputs count as if they were `TF_VAR_` variables, which is how Terragrunt passes them: one that the module does not declare is left out, text is parsed for a variable of a complex type, and any tfvars or real `TF_VAR_` wins. Default: `file`."},
				{Name: "overlay", Type: cty.String, Role: engine.OtherPath,
					Doc: "A folder whose files are laid over the module's, such as `self.dir`. Hidden files and the folders of other stacks are left out."},
				{Name: "var_files", Type: paths, Role: engine.SourcePath,
					Doc: "Variable files (`.tfvars` or `.json`). Later ones win."},
				{Name: "backend_config", Type: paths, Role: engine.SourcePath,
					Doc: "Files of backend arguments, as for `-backend-config`. They win over the `backend` block."},
				{Name: "backend_partial", Type: cty.Bool, Static: true,
					Doc: "Add the `backend` block's arguments to those of the module's own block of that type, as `-backend-config` does, and give it no default key. Default: false."},
				{Name: "lock_file", Type: cty.String, Role: engine.OtherPath,
					Doc: "Where the provider lock file is kept. Default: `.terraform.lock.hcl` in the module's folder. Set it for a git or registry source, or where stacks need different locks for one module."},
				{Name: "workspace", Type: cty.String,
					Doc: "The workspace, which is made if need be. Default: `default`; `TF_WORKSPACE` in corbel's own environment is ignored."},
				{Name: "binary", Type: cty.String, Role: engine.Program,
					Doc: "The tool. Default: `$CORBEL_TERRAFORM`, else `tofu`, else `terraform` on PATH."},
				engine.ExternalSetting,
				{Name: "imports", Type: cty.DynamicPseudoType,
					Doc: "For `corbel adopt`: a list of `{ type, name, id }` or `{ address, id }`. An empty id is asked for."},
			},
			Blocks: []engine.Block{
				{Name: "backend", Label: "TYPE", Single: true, Open: true, Body: engine.Body{Attributes: credentials},
					Doc: "Where the state is kept, in place of whatever the module declares. It takes every argument of that backend; a nested block is written as an attribute, `workspaces = { ... }`. These are credentials:"},
				{Name: "generate", Label: "FILE", Doc: "A file to put beside the module's own, such as a provider block. The source folder is not written to.",
					Body: engine.Body{Attributes: []engine.Attribute{{Name: "content", Type: cty.DynamicPseudoType,
						Doc: "Text, or an object, which is written as JSON and needs a name that ends in `.json`. Null leaves an inherited file out."},
						{Name: "overwrite", Type: cty.Bool, Static: true,
							Doc: "Use this file in place of the module's own of the same name. Default: false, which makes such a clash an error."},
						{Name: "fallback", Type: cty.Bool, Static: true,
							Doc: "Use this file only if the module has none of the same name. Default: false."}}}},
			},
		},
	}
})

// Schema describes the settings.
func (*Engine) Schema() *engine.Schema { return schema() }

// settings are a stack's decoded settings. Those that Outputs can do without are
// cty values, so that they may be unknown.
type settings struct {
	Module         source.Path   `corbel:"source"`
	Version        string        `corbel:"version"`
	Inputs         cty.Value     `corbel:"inputs"`
	InputStyle     string        `corbel:"input_style"`
	Overlay        source.Path   `corbel:"overlay"`
	BackendPartial bool          `corbel:"backend_partial"`
	VarFiles       []source.Path `corbel:"var_files"`
	BackendConfig  []source.Path `corbel:"backend_config"`
	LockFile       source.Path   `corbel:"lock_file"`
	Workspace      string        `corbel:"workspace"`
	Binary         string        `corbel:"binary"`
	Backend        cty.Value     `corbel:"backend"`
	Generate       []generated   `corbel:"generate"`
}

type generated struct {
	Name      string    `corbel:"$label"`
	Content   cty.Value `corbel:"content"`
	Overwrite bool      `corbel:"overwrite"`
	Fallback  bool      `corbel:"fallback"`
}
