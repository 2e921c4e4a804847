package api

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/plan"
)

// Settings is what a deployment is told. It is also how they are stored.
type Settings struct {
	GitURL        string                     `json:"git_url" minLength:"1" maxLength:"2000" doc:"The repository, which must be under an --allow-repo prefix."`
	Ref           string                     `json:"ref,omitempty" maxLength:"255" doc:"A branch, a tag or a whole commit. Default: the repository's default branch."`
	Path          string                     `json:"path,omitempty" maxLength:"1000" doc:"The folder to deploy: a project, a folder in one, or a plain Terraform module. Default: the top."`
	Vars          map[string]json.RawMessage `json:"vars,omitempty" doc:"Values for the project's vars, or for a plain module's variables."`
	SecretVars    map[string]json.RawMessage `json:"secret_vars,omitempty" doc:"Like vars, but sensitive, and never returned."`
	VarFiles      []string                   `json:"var_files,omitempty" doc:"Files of values (.tfvars, .hcl or .json), from path. Later ones win, and vars win over all."`
	Env           map[string]string          `json:"env,omitempty" doc:"The environment of env() and of the tools. It is never returned."`
	Backend       *Backend                   `json:"backend,omitempty" doc:"The backend of each Terraform stack that has no backend block, in place of the server's own."`
	Timeout       string                     `json:"timeout,omitempty" example:"30m" doc:"The longest that one stack's plan or apply may take."`
	DriftSchedule string                     `json:"drift_schedule,omitempty" example:"0 6 * * *" doc:"When to check for drift: a cron line, in UTC, or an interval such as 6h."`

	Forge                *Forge            `json:"forge,omitempty" doc:"The service that hosts the repository, and posts to /hooks/NAME."`
	PullRequests         bool              `json:"pull_requests,omitempty" doc:"Plan each pull request into ref, and comment on it."`
	OnPush               OnPush            `json:"on_push,omitempty" enum:"none,plan,apply" doc:"What to do when ref moves. An apply goes on by itself only as far as a pull request showed. Default: none."`
	PlanEnv              map[string]string `json:"plan_env,omitempty" doc:"What takes the place of env in the plan of a pull request or of another ref. It is never returned."`
	RequireOtherApprover bool              `json:"require_other_approver,omitempty" doc:"Whoever starts a run cannot approve it, and auto_approve is refused."`
	NotifyURL            string            `json:"notify_url,omitempty" maxLength:"2000" doc:"Where to post when a run awaits approval, fails or finds drift. It must be under an --allow-notify prefix."`
	NotifySecret         string            `json:"notify_secret,omitempty" maxLength:"2000" doc:"What those posts are signed with. It is never returned. Default: the one at /notify-secret."`
}

// Backend is a Terraform backend. Its key is set for each stack unless Config has one.
type Backend struct {
	Type   string                     `json:"type" pattern:"^[a-z][a-z0-9]*$" example:"s3"`
	Config map[string]json.RawMessage `json:"config,omitempty" doc:"The backend's arguments. They are never returned."`
}

// NewDeployment asks for a deployment.
type NewDeployment struct {
	Name string `json:"name" doc:"Up to 63 lower-case letters, digits, dashes and underscores."`
	Settings
}

// CheckName refuses what cannot be a deployment's name, which goes into paths, URLs
// and the names of cloud stacks.
func CheckName(name string) error {
	const plain = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 63 || strings.Trim(name, plain+"-_") != "" || !strings.Contains(plain, name[:1]) {
		return Invalid("%q cannot be a deployment's name: use up to 63 lower-case letters, digits, dashes and underscores, with a letter or digit first", name)
	}
	return nil
}

// DeploymentPatch changes the settings that it has. In a map, each key is set by
// itself, and null removes it.
type DeploymentPatch struct {
	Revision *int64 `json:"revision,omitempty" doc:"That of the deployment when it was read. The patch is then refused if it alters a setting, or a key of a map, that was changed since."`

	GitURL        *string                    `json:"git_url,omitempty" minLength:"1" maxLength:"2000" doc:"With *** as its credentials, it keeps those that it has for the same host."`
	Ref           *string                    `json:"ref,omitempty" maxLength:"255"`
	Path          *string                    `json:"path,omitempty" maxLength:"1000"`
	Vars          map[string]json.RawMessage `json:"vars,omitempty"`
	SecretVars    map[string]json.RawMessage `json:"secret_vars,omitempty"`
	VarFiles      *[]string                  `json:"var_files,omitempty"`
	Env           map[string]json.RawMessage `json:"env,omitempty"`
	Backend       *BackendPatch              `json:"backend,omitempty"`
	Timeout       *string                    `json:"timeout,omitempty"`
	DriftSchedule *string                    `json:"drift_schedule,omitempty"`

	Forge                *ForgePatch                `json:"forge,omitempty"`
	PullRequests         *bool                      `json:"pull_requests,omitempty"`
	OnPush               *OnPush                    `json:"on_push,omitempty" enum:"none,plan,apply"`
	PlanEnv              map[string]json.RawMessage `json:"plan_env,omitempty"`
	RequireOtherApprover *bool                      `json:"require_other_approver,omitempty"`
	NotifyURL            *string                    `json:"notify_url,omitempty" maxLength:"2000"`
	NotifySecret         *string                    `json:"notify_secret,omitempty" maxLength:"2000"`
}

// BackendPatch replaces the whole backend.
type BackendPatch struct {
	Type   string                     `json:"type" pattern:"^([a-z][a-z0-9]*)?$" doc:"Empty goes back to the server's own."`
	Config map[string]json.RawMessage `json:"config,omitempty"`
}

// Health sums a deployment up.
type Health string

// The kinds of health, each taking precedence over those after it.
const (
	// Failing has a stack whose last apply did not succeed, or a last apply or destroy that began and failed.
	Failing Health = "failing"
	// Undeployed has no stack applied.
	Undeployed Health = "undeployed"
	Drifted    Health = "drifted"
	// Unchecked has a stack whose last check for drift failed.
	Unchecked Health = "unchecked"
	Healthy   Health = "healthy"
)

// SumUp sets what follows from a deployment's stacks. failed is true if its last
// apply or destroy did.
func (d *Deployment) SumUp(stacks []Stack, failed bool) {
	d.Health, d.Stacks, d.Drift, d.Orphans = Undeployed, 0, []string{}, []string{}
	d.Unchecked, d.NeverChecked = []string{}, []string{}
	for _, s := range stacks {
		if s.FailedCheck != "" {
			d.Unchecked = append(d.Unchecked, s.Address)
		}
		if s.NeverChecked {
			d.NeverChecked = append(d.NeverChecked, s.Address)
		}
		if s.Orphan {
			d.Orphans = append(d.Orphans, s.Address)
		} else {
			d.Stacks++
		}
		if s.Drifted {
			d.Drift = append(d.Drift, s.Address)
		}
		if s.Status != "" {
			d.Health, failed = Healthy, failed || s.Status != plan.Applied && !s.Running
		}
	}
	switch {
	case failed:
		d.Health = Failing
	case len(d.Drift) > 0:
		d.Health = Drifted
	case len(d.Unchecked) > 0:
		d.Health = Unchecked
	}
}

// Deployment is a repository that is deployed with its own variables and state.
type Deployment struct {
	Name           string                     `json:"name"`
	Revision       int64                      `json:"revision" doc:"It grows with each change to the settings."`
	GitURL         string                     `json:"git_url" doc:"With any credentials masked."`
	Ref            string                     `json:"ref"`
	Path           string                     `json:"path"`
	Vars           map[string]json.RawMessage `json:"vars"`
	SecretVarNames []string                   `json:"secret_var_names" nullable:"false"`
	VarFiles       []string                   `json:"var_files" nullable:"false"`
	EnvNames       []string                   `json:"env_names" nullable:"false"`
	Backend        *Backend                   `json:"backend,omitempty"`
	Timeout        string                     `json:"timeout,omitempty"`
	DriftSchedule  string                     `json:"drift_schedule,omitempty"`
	Recipient      string                     `json:"recipient,omitempty" doc:"The public key for which to encrypt what this deployment's decrypt() opens."`
	Created        time.Time                  `json:"created,omitzero"`
	AppliedCommit  string                     `json:"applied_commit,omitempty" doc:"The commit that every applied stack has reached. If they differ, it is that of the one applied longest ago."`
	Partial        bool                       `json:"partial,omitempty" doc:"Its stacks were last applied at different commits or with different vars, or one only in part, or the applied commit has a stack that is not applied."`
	BranchCommit   string                     `json:"branch_commit,omitempty" doc:"The commit that its ref named at the latest plan, apply or check for drift."`
	Ahead          bool                       `json:"ahead,omitempty" doc:"That commit is not the applied one."`
	Health         Health                     `json:"health" enum:"failing,undeployed,drifted,unchecked,healthy"`
	Stacks         int                        `json:"stacks" doc:"How many stacks it had at its last run."`
	Drift          []string                   `json:"drift" nullable:"false" doc:"The stacks in which drift was found, and that were not applied since."`
	Unchecked      []string                   `json:"unchecked" nullable:"false" doc:"The stacks whose last check for drift failed, and that were not applied since."`
	NeverChecked   []string                   `json:"never_checked" nullable:"false" doc:"The other applied stacks of which no check has told whether they have drifted."`
	Checked        time.Time                  `json:"checked,omitzero" doc:"When a check for drift last succeeded."`
	Orphans        []string                   `json:"orphans" nullable:"false"`
	LastRun        *RunBrief                  `json:"last_run,omitempty"`
	OpenRun        *RunBrief                  `json:"open_run,omitempty" doc:"Of the runs that have not ended, the oldest apply or destroy, for which the others wait; or else the oldest."`
	Error          string                     `json:"error,omitempty" doc:"Why the configuration could not be read, the last time that was tried."`

	Automation
}

// Node is a stack as it is configured.
type Node struct {
	Address     string   `json:"address"`
	ID          string   `json:"id"`
	Kind        string   `json:"kind"`
	Description string   `json:"description,omitempty"`
	Labels      []string `json:"labels,omitempty"`
	Pool        string   `json:"pool,omitempty"`
	Removed     bool     `json:"removed,omitempty" doc:"It has removed = true, so an apply destroys it."`
	External    bool     `json:"external,omitempty" doc:"Something else manages it, so it is only read and has no status."`
	DependsOn   []string `json:"depends_on" nullable:"false"`
	Reads       []Flow   `json:"reads,omitempty" doc:"The edges along which outputs flow."`
}

// Flow is the outputs that a stack reads of another.
type Flow struct {
	Stack   string   `json:"stack"`
	Outputs []string `json:"outputs,omitempty"`
	Whole   bool     `json:"whole,omitempty" doc:"It may read any output."`
}

// Stack is a stack with what the ledger says of it.
type Stack struct {
	Node
	Status       plan.Status `json:"status,omitempty" doc:"That of its last apply. A stack that is not applied has none."`
	Running      bool        `json:"running,omitempty" doc:"It is being applied now."`
	Error        string      `json:"error,omitempty"`
	Orphan       bool        `json:"orphan,omitempty"`
	Drifted      bool        `json:"drifted,omitempty"`
	FailedCheck  string      `json:"failed_check,omitempty" doc:"The run in which its last check for drift failed, if that did."`
	NeverChecked bool        `json:"never_checked,omitempty" doc:"It is applied, and no check for drift has told how it stands, or has failed."`
	Partial      bool        `json:"partial,omitempty" doc:"Its last apply was limited to targets."`
	Targets      []string    `json:"targets,omitempty" doc:"All that was applied since its last whole apply."`
	Commit       string      `json:"commit,omitempty" doc:"On a server, that of its last whole apply that succeeded."`
	Selector     string      `json:"selector,omitempty" doc:"For an orphan, what selects it in a run with orphans."`
	Run          string      `json:"run,omitempty" doc:"The run that last applied it."`
	Updated      time.Time   `json:"updated,omitzero"`
}

// StackDetail is a stack with the settings of its last apply.
type StackDetail struct {
	Stack
	Location string          `json:"location,omitempty" doc:"Where it lives."`
	Settings json.RawMessage `json:"settings,omitempty" doc:"With what is sensitive masked. If it is partial, they are those of its last whole apply."`
}

// Output is one output, as of the last apply that succeeded.
type Output struct {
	Stack     string          `json:"stack"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value" doc:"\"(sensitive)\" if it is masked."`
	Sensitive bool            `json:"sensitive"`
}

// Resource is one object that a stack has made.
type Resource struct {
	Stack   string `json:"stack"`
	Address string `json:"address"`
	Type    string `json:"type"`
	// Targetable is false for the kinds that take no --target.
	Targetable bool `json:"targetable" doc:"Its address may be given in targets and replace."`
}

// State is what a tool exports of one stack.
type State struct {
	Stack string          `json:"stack"`
	Kind  string          `json:"kind"`
	State json.RawMessage `json:"state,omitempty"`
	Error string          `json:"error,omitempty" doc:"Why it could not be read."`
}
