package plan

// Reads is what a stack's plan depends on besides what its Digest covers. It is kept apart
// so that it can cover more in a later release, while the plans of this one still apply.
//
// Each map has a hash by a file's path or a variable's name. A file that does not exist is
// left out, and a variable that is not set has an empty hash.
type Reads struct {
	// Files are read by the stack's tool from outside its source, or by an expression whose
	// value is not known yet. Variables are given to env() by such an expression.
	Files     map[string]string `json:"files,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	// Lookups has what command() printed for such an expression, by its program and a sum of the call.
	Lookups map[string]string `json:"lookups,omitempty"`
	// FoundPaths has what findup() and pathexpand() gave for such an expression, by the function's name
	// and a sum of the call. A plan of an earlier release has none.
	FoundPaths map[string]string `json:"found_paths,omitempty"`
	// HasSoughtFiles is true if PossibleFiles has those that findup() may look for, as it does not in a plan
	// of an earlier release.
	HasSoughtFiles bool `json:"has_sought_files,omitempty"`
	// HookFiles are named by the commands of the stack's hooks.
	HookFiles map[string]string `json:"hook_files,omitempty"`
	// Hooks sums up how the commands are written that wait for the stack's own outputs.
	Hooks string `json:"hooks,omitempty"`
	// Written lists the files that planning itself wrote. They make no plan stale.
	Written []string `json:"written,omitempty"`

	// The other fields are compared only when a later plan is made.

	// PossibleFiles and PossibleVariables fit a path or a name that is not wholly known yet.
	PossibleFiles     map[string]string `json:"possible_files,omitempty"`
	PossibleVariables map[string]string `json:"possible_variables,omitempty"`
	// VariablePatterns are the regular expressions that the PossibleVariables fit.
	VariablePatterns []string `json:"variable_patterns,omitempty"`
	// Opaque is true if the files and variables that may be read could not all be told.
	Opaque bool `json:"opaque,omitempty"`
	// ToolVariables are those of corbel's own environment that the stack's tool takes as input.
	ToolVariables map[string]string `json:"tool_variables,omitempty"`
}
