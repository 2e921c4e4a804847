package pulumi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

const maxFileBytes = 64 << 20

// project is what corbel reads of Pulumi.yaml.
type project struct {
	Name           string `yaml:"name"`
	Description    string `yaml:"description"`
	Main           string `yaml:"main"`
	StackConfigDir string `yaml:"stackConfigDir"`
	Backend        struct {
		URL string `yaml:"url"`
	} `yaml:"backend"`
	Config  yaml.Node `yaml:"config"`
	Outputs yaml.Node `yaml:"outputs"`
}

// stack is a stack's settings and project, read for one call.
type stack struct {
	*engine.Stack
	settings
	// dir is empty for an external stack that has no source.
	dir     string
	project project
	// backendDir is the folder of a file:// backend; ownBackend is true if that
	// is corbel's default.
	backendDir string
	ownBackend bool
	// database is set if corbel's own backend is on a server's PostgreSQL.
	database *engine.Database
}

// readYAML reads NAME.yaml, or the same with one of Pulumi's other endings. With
// no such file the error is fs.ErrNotExist.
func (st *stack) readYAML(base string, into any) error {
	for _, ending := range []string{".yaml", ".yml", ".json"} {
		text, err := textfile.Read(base+ending, maxFileBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = yaml.Unmarshal(text, into)
		}
		if err != nil {
			return st.Errorf([]string{"source"}, "Unreadable Pulumi file",
				"%s: %v.", source.Rel(st.Root, base+ending).Display(), err)
		}
		return nil
	}
	return fs.ErrNotExist
}

var stackName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w.][\w.-]*/){0,2}[\w.][\w.-]{0,99}$`)
})

// load reads a stack. stateDir is the folder for default local state.
func load(es *engine.Stack, stateDir string) (*stack, error) {
	st := &stack{Stack: es}
	if err := es.Decode(&st.settings); err != nil {
		return nil, err
	}
	if err := st.readProject(); err != nil {
		return nil, err
	}
	if v := st.Config; v.IsKnown() && !v.IsNull() && !value.IsMap(v) {
		return nil, st.Errorf([]string{"config"}, "Wrong type of value",
			`config must be a map, such as { size = 2, "aws:region" = "eu-west-1" }.`)
	}
	st.StackName = cmp.Or(st.StackName, st.DashedName())
	if !stackName().MatchString(st.StackName) {
		return nil, st.Errorf([]string{"stack_name"}, "Invalid stack name",
			"Pulumi cannot name a stack %q. Set stack_name to at most 100 letters, digits, dashes, underscores and dots.",
			st.StackName)
	}
	return st, st.placeBackend(stateDir)
}

// readProject reads Pulumi.yaml. An external stack that has no source names its project itself.
func (st *stack) readProject() error {
	if st.IsExternalWithout("source") {
		parts := strings.Split(st.StackName, "/")
		if len(parts) != 3 {
			return st.Errorf([]string{"stack_name"}, "Unknown Pulumi project",
				`An external stack with no source must name its project: stack_name = "ORG/PROJECT/STACK". `+
					`On a backend of your own, ORG is the word organization.`)
		}
		st.project.Name = parts[1]
		st.Folder = source.Rel(st.ProjectRoot(), st.FolderOf())
		return nil
	}
	st.dir = st.Abs(st.Folder)
	err := st.readYAML(filepath.Join(st.dir, "Pulumi"), &st.project)
	if errors.Is(err, fs.ErrNotExist) || err == nil && st.project.Name == "" {
		return st.Errorf([]string{"source"}, "Not a Pulumi project",
			"%s has no Pulumi.yaml with a name. Point source at the project's folder.", st.Folder.Display())
	}
	return err
}

// shortName is the stack's name without its organisation.
func (st *stack) shortName() string { return path.Base(st.StackName) }

// placeBackend makes the backend a whole URL, with a local folder absolute.
func (st *stack) placeBackend(stateDir string) (err error) {
	from := st.FolderOf("backend")
	if st.Backend == "" {
		st.Backend = cmp.Or(proc.Getenv(st.Environ(), "PULUMI_BACKEND_URL"), st.project.Backend.URL)
		from = st.Folder.Abs(st.ProjectRoot())
	}
	st.ownBackend = st.Backend == ""
	if st.ownBackend {
		st.database, err = st.Database()
		if st.database != nil {
			st.Backend = st.database.URL
		} else {
			st.backendDir = stateDir
			st.Backend = fileURL(stateDir)
		}
		return err
	}
	if !strings.Contains(st.Backend, "://") {
		return st.Errorf([]string{"backend"}, "Invalid backend",
			"backend must be a URL, such as s3://BUCKET or file://FOLDER.")
	}
	if rest, ok := strings.CutPrefix(st.Backend, "file://"); ok {
		folder, query, _ := strings.Cut(rest, "?")
		if unescaped, err := url.PathUnescape(folder); err == nil {
			folder = unescaped
		}
		st.backendDir = source.Resolve(st.ProjectRoot(), from, folder).Abs(st.ProjectRoot())
		st.Backend = strings.TrimSuffix(fileURL(st.backendDir)+"?"+query, "?")
		return st.CheckLocalState("backend")
	}
	return nil
}

func fileURL(dir string) string {
	return "file://" + strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F").Replace(dir)
}

func (st *stack) target() engine.Target {
	place := source.Resolve(st.ProjectRoot(), "", st.backendDir).Display()
	if st.database != nil {
		place = "schema=" + st.database.Schema
	} else if st.backendDir == "" {
		// The query only says how to sign in, so it is left out, apart from an endpoint.
		place, _, _ = strings.Cut(st.Backend, "?")
		if u, err := url.Parse(st.Backend); err == nil {
			place = u.Scheme + "://" + u.Host + strings.TrimSuffix(u.Path, "/")
			if u.Query().Has("endpoint") {
				place += " at " + u.Query().Get("endpoint")
			}
		}
	}
	name := strings.TrimPrefix(st.StackName, "organization/") // the one organisation of a self-managed backend
	name = strings.TrimPrefix(name, st.project.Name+"/")
	location := fmt.Sprintf("pulumi(%s, project=%s, stack=%s)", place, st.project.Name, name)
	return engine.Target{Location: location, Exclusive: true}
}

// Target is the backend, the project and the stack's name.
func (Engine) Target(_ context.Context, s *engine.Session) (engine.Target, error) {
	st, err := load(s.Stack, s.StateDir())
	if err != nil {
		return engine.Target{}, err
	}
	return st.target(), nil
}

// ExclusiveLocation is the target. It is empty for corbel's default backend, which
// no two stacks can share.
func (Engine) ExclusiveLocation(es *engine.Stack) string {
	if st, err := load(es, "/"); err == nil && !st.ownBackend && value.Known(es.Env.Value) {
		return st.target().Location
	}
	return ""
}

// Resolve checks the policy packs, and adds a program that is outside the
// project's folder to the source.
func (Engine) Resolve(_ context.Context, s *engine.Session) (res engine.Resolution, err error) {
	st, err := load(s.Stack, s.StateDir())
	if err != nil {
		return res, err
	}
	for _, pack := range st.PolicyPacks {
		err := st.readYAML(filepath.Join(st.Abs(pack), "PulumiPolicy"), &yaml.Node{})
		if errors.Is(err, fs.ErrNotExist) {
			return res, st.Errorf([]string{"policy_packs"}, "Not a policy pack",
				"%s has no PulumiPolicy.yaml. Name the pack's folder.", pack.Display())
		} else if err != nil {
			return res, err
		}
	}
	if n := len(st.PolicyConfigs); n > 0 && n != len(st.PolicyPacks) {
		return res, st.Errorf([]string{"policy_configs"}, "Wrong number of policy configs",
			"There are %d, for %d packs. Give one for each pack, or none.", n, len(st.PolicyPacks))
	}
	for _, outside := range []string{st.project.Main, st.project.StackConfigDir} {
		if outside != "" && !filepath.IsLocal(outside) && !filepath.IsAbs(outside) {
			res.Source = append(res.Source, st.Folder.Join(outside))
		}
	}
	return res, nil
}

// Describe lists the config that the project declares, and the outputs that a
// YAML program declares or a local state has.
func (Engine) Describe(_ context.Context, s *engine.Session) (d engine.Description, err error) {
	st, err := load(s.Stack, s.StateDir())
	if errors.Is(err, engine.ErrNotKnown) {
		return d, nil
	}
	if err != nil {
		return d, err
	}
	d.Summary = st.project.Description
	for name, node := range entries(&st.project.Config) {
		d.Inputs = append(d.Inputs, describeConfig(name, node))
	}
	var program project
	if st.readYAML(filepath.Join(st.dir, st.project.Main, "Main"), &program) != nil {
		program = st.project
	}
	secret := map[string]bool{}
	for name := range entries(&program.Outputs) {
		secret[name] = false
	}
	if current, _ := st.readCheckpoint(); current != nil {
		for name, raw := range current.outputs() {
			secret[name] = strings.Contains(string(raw), secretSignature)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		d.Outputs = append(d.Outputs, engine.Field{Name: name, Sensitive: secret[name]})
	}
	return d, nil
}

// describeConfig takes a declaration, or the plain value that is short for one.
func describeConfig(name string, node *yaml.Node) engine.Field {
	var declared struct {
		Type, Description string
		Secret            bool
		Default, Value    yaml.Node
	}
	if node.Kind != yaml.MappingNode || node.Decode(&declared) != nil {
		declared.Default = *node
	} else if declared.Default.IsZero() {
		declared.Default = declared.Value
	}
	f := engine.Field{
		Name:        name,
		Type:        declared.Type,
		Description: declared.Description,
		Sensitive:   declared.Secret,
		Required:    declared.Default.IsZero(),
	}
	if !f.Required {
		declared.Default.Style |= yaml.FlowStyle
		text, _ := yaml.Marshal(&declared.Default)
		f.Default = strings.TrimSpace(string(text))
	}
	return f
}

// entries yields a mapping's keys and values, in order.
func entries(mapping *yaml.Node) func(yield func(string, *yaml.Node) bool) {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i].Value, mapping.Content[i+1]) {
				return
			}
		}
	}
}
