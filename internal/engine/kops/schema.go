// Package kops is the kind of stack that is a kops cluster. It drives the kops
// program, whose state store stays the only record of the cluster.
package kops

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
)

// Engine is the kops kind.
type Engine struct{}

var schema = &engine.Schema{
	Doc: "A Kubernetes cluster that kops makes. Its outputs are `name` and, sensitive, `kubeconfig`.",
	Body: engine.Body{Attributes: []engine.Attribute{
		{Name: "name", Type: cty.String, Role: engine.Command,
			Doc: "The cluster's name. Default: that of the manifest's Cluster, which it must match. Another name is another cluster."},
		{Name: "state", Type: cty.String, Required: true, Role: engine.Command,
			Doc: "The kops state store, such as `s3://BUCKET`. `KOPS_STATE_STORE` is not read."},
		{Name: "manifest", Type: cty.DynamicPseudoType, Required: true,
			Doc: "One Cluster, with its InstanceGroups and any SSHCredentials, in any order: YAML text, or a list of texts and objects. An instance group that is in the store but not here is deleted."},
		{Name: "rolling_update", Type: cty.Bool,
			Doc: "Whether an apply replaces the nodes that are out of date. Default: true. With false, they keep their old settings until you roll them."},
		{Name: "validate_timeout", Type: cty.String, Role: engine.Duration,
			Doc: "How long the cluster has to pass `kops validate` before the apply fails. Default: `\"15m\"`. `\"0s\"` does not validate, so dependants may start too soon."},
		{Name: "validate_count", Type: cty.Number,
			Doc: "How many validations in a row must pass. Default: 1. Raise it if a new cluster passes and then fails again."},
		{Name: "kubeconfig_lifetime", Type: cty.String, Role: engine.Duration,
			Doc: "How long the administrator's certificate in the `kubeconfig` output is good for. Default: `\"18h\"`. It must outlast the run that reads it."},
		{Name: "lifecycle_overrides", Type: cty.Map(cty.String), Role: engine.Command,
			Doc: "kops' `--lifecycle-overrides`, such as `{ SecurityGroup = \"ExistsAndWarnIfChanges\" }`, for cloud resources that another stack manages. Default: none."},
		{Name: "binary", Type: cty.String, Role: engine.Program,
			Doc: "The kops program. Default: `kops` on PATH. Its version is part of what the cluster runs, so another one may roll every node."},
	}},
}

// Schema describes the settings.
func (Engine) Schema() *engine.Schema { return schema }

const defaultLifetime = 18 * time.Hour

// location is where a cluster is recorded.
type location struct {
	Name  string `corbel:"name"`
	State string `corbel:"state"`
}

func (l location) String() string { return l.State + "/" + l.Name }

type settings struct {
	location
	RollingUpdate   bool              `corbel:"rolling_update"`
	ValidateTimeout time.Duration     `corbel:"validate_timeout"`
	ValidateCount   int               `corbel:"validate_count"`
	Lifetime        time.Duration     `corbel:"kubeconfig_lifetime"`
	Overrides       map[string]string `corbel:"lifecycle_overrides"`
	Binary          string            `corbel:"binary"`
}

var (
	objectName = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]*$`)
	word       = regexp.MustCompile(`^[A-Za-z0-9]+$`)
)

func locate(st *engine.Stack) (l location, err error) {
	if err := st.Decode(&l); err != nil {
		return l, err
	}
	l.State = strings.TrimRight(l.State, "/")
	if !strings.Contains(l.State, "://") && !strings.HasPrefix(l.State, "/") {
		return l, st.Errorf([]string{"state"}, "Invalid state store",
			"state must be a URL such as s3://BUCKET, not %q.", l.State)
	}
	if strings.HasPrefix(l.State, "/") || strings.HasPrefix(l.State, "file://") {
		if err := st.CheckLocalState("state"); err != nil {
			return l, err
		}
	}
	if st.Setting("name").IsNull() {
		m, err := readManifest(st, "")
		if err != nil {
			return l, err
		}
		l.Name = m.cluster().Name()
	}
	if !objectName.MatchString(l.Name) {
		return l, st.Errorf([]string{"name"}, "Invalid cluster name",
			"A cluster's name is a DNS name such as prod.k8s.local, not %q.", l.Name)
	}
	return l, nil
}

func decode(st *engine.Stack) (set settings, err error) {
	set = settings{RollingUpdate: true, ValidateTimeout: 15 * time.Minute, ValidateCount: 1, Lifetime: defaultLifetime}
	if err := st.Decode(&set); err != nil {
		return set, err
	}
	if set.ValidateCount < 1 {
		return set, st.Errorf([]string{"validate_count"}, "Invalid count",
			`validate_count must be 1 or more. To skip validation, set validate_timeout = "0s".`)
	}
	if set.Lifetime < time.Minute {
		return set, st.Errorf([]string{"kubeconfig_lifetime"}, "Invalid lifetime",
			"kubeconfig_lifetime must be a minute or more.")
	}
	for task, lifecycle := range set.Overrides {
		if !word.MatchString(task) || !word.MatchString(lifecycle) {
			return set, st.Errorf([]string{"lifecycle_overrides", task}, "Invalid override",
				`Write one task and one lifecycle, as in SecurityGroup = "Ignore".`)
		}
	}
	set.location, err = locate(st)
	return set, err
}

// Target is the cluster's place in its state store.
func (Engine) Target(_ context.Context, s *engine.Session) (engine.Target, error) {
	l, err := locate(s.Stack)
	return engine.Target{Location: l.String(), Exclusive: true}, err
}

// ExclusiveLocation is Target's location, if the settings tell it.
func (Engine) ExclusiveLocation(st *engine.Stack) string {
	l, err := locate(st)
	if err != nil {
		return ""
	}
	return l.String()
}
