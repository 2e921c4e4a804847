package terragrunt

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/corbel-iac/corbel/internal/importer"
)

// space is a set of vars that are named together: the locals of one file or, for a file such as
// env.hcl, of all the files of that name. Each file's locals are its own in Terragrunt, but a stack
// sees all its vars at once, so names are given out only when it is known who sees what.
type space struct {
	// key starts with what sort of space it is. label starts the name of a var that has to be renamed.
	key, label string
	frames     map[*file][]*frame
	variables  map[string]*variable
	// wanted has "locals" and "inputs" if anything reads them as a whole, which takes a var.
	wanted map[string]bool
}

// variable is one var. Until it has its final name, texts hold a token in its place.
type variable struct {
	space              *space
	name, final, token string
	// assigned has, for a var that no file defines, the value that each unit needs.
	assigned map[*unit]importer.Item
	// inRoot, if set, is its value for all other units.
	inRoot string
}

type names struct {
	allSpaces map[string]*space
	variables []*variable
}

func newNames() names { return names{allSpaces: map[string]*space{}} }

var (
	token         = regexp.MustCompile("\x01(\\d+)\x02")
	notIdentifier = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`[^\pL\pN_]+`)
	})
)

// identifier makes text fit to be a var's name.
func identifier(text string) string {
	name := strings.Trim(notIdentifier().ReplaceAllString(text, "_"), "_")
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		return "v" + name
	}
	return name
}

// spaceFor returns the space of a key. It is named after a file or, if that is nil, after the key.
func (e *estate) spaceFor(key string, f *file) *space {
	if e.allSpaces[key] == nil {
		label, _, _ := strings.Cut(strings.ReplaceAll(key, " ", ":"), ":")
		if f != nil {
			label = stemOf(f)
		}
		e.allSpaces[key] = &space{
			key: key, label: identifier(label),
			frames: map[*file][]*frame{}, variables: map[string]*variable{}, wanted: map[string]bool{},
		}
	}
	return e.allSpaces[key]
}

// stemOf returns a short name for a file.
func stemOf(f *file) string {
	switch name := filepath.Base(f.path); name {
	case stackFileName:
		return "stack"
	case unitFileName:
		return "terragrunt"
	default:
		return strings.TrimSuffix(name, ".hcl")
	}
}

// has reports whether any of the space's files has an attribute or a block.
func (s *space) has(name string) bool {
	for f := range s.frames {
		if f.top.child(name) != nil {
			return true
		}
	}
	return false
}

// mayInherit reports whether a file that lacks a local lies below another that has it. Terragrunt
// reads only the nearer file, but corbel would find the farther one's var.
func (s *space) mayInherit(name string) bool {
	if len(s.frames) < 2 {
		return false
	}
	for near := range s.frames {
		if near.locals[name] != nil {
			continue
		}
		for far := range s.frames {
			if far.locals[name] != nil && strings.HasPrefix(near.path, far.dir()+"/") {
				return true
			}
		}
	}
	return false
}

func (e *estate) variable(s *space, name string) *variable {
	if s.variables[name] == nil {
		s.variables[name] = &variable{space: s, name: name, token: fmt.Sprintf("\x01%d\x02", len(e.variables))}
		e.variables = append(e.variables, s.variables[name])
	}
	return s.variables[name]
}

// variableOf returns the var that an expression is a bare reference to, or nil.
func (e *estate) variableOf(text string) *variable {
	digits, isVar := strings.CutPrefix(strings.TrimSuffix(text, "\x02"), "var.\x01")
	i, err := strconv.Atoi(digits)
	if !isVar || err != nil || i >= len(e.variables) {
		return nil
	}
	return e.variables[i]
}

// use returns a reference to a var.
func (t *translator) use(s *space, name string) string {
	t.unit.spaces[s] = true
	return "var." + t.unit.variable(s, name).token
}

// want returns a reference to all of a space's locals or inputs.
func (t *translator) want(s *space, what string) string {
	s.wanted[what] = true
	return t.use(s, s.label+"_"+what)
}

// assign returns a reference to a var that no file defines, and notes its value for this unit.
func (t *translator) assign(key, name string, item importer.Item) string {
	s := t.unit.spaceFor(key, nil)
	v := t.unit.variable(s, identifier(name))
	if v.assigned == nil {
		v.assigned = map[*unit]importer.Item{}
	}
	item.Name = v.token
	v.assigned[t.unit] = item
	return t.use(s, v.name)
}

// assignInRoot is assign for a value that serves the whole project.
func (t *translator) assignInRoot(key, name, text string) string {
	s := t.unit.spaceFor(key, nil)
	t.unit.variable(s, name).inRoot = text
	return t.use(s, name)
}

// rank orders the spaces by their right to a plain name.
func (s *space) rank() int {
	kind, _, _ := strings.Cut(s.key, ":")
	return slices.Index([]string{"up", "file", "include", "catalog", "unit"}, kind)
}

// nameVariables gives each var its own name unless a stack would see two of that name. seen has, for each
// unit, the spaces whose vars reach it.
func (e *estate) nameVariables(seen map[*unit]map[*space]bool) {
	viewers := map[*space][]*unit{}
	taken := map[*unit]map[string]*space{}
	for _, u := range e.units {
		taken[u] = map[string]*space{}
		for s := range seen[u] {
			viewers[s] = append(viewers[s], u)
		}
	}
	spaces := slices.SortedFunc(maps.Values(e.allSpaces), func(a, b *space) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.key, b.key))
	})
	for _, s := range spaces {
		isTaken := func(name string) bool {
			return slices.ContainsFunc(viewers[s], func(u *unit) bool {
				// One unit's local may hide another's, as no unit uses another's.
				other := taken[u][name]
				return other == s || other != nil && (!other.isUnits() || !s.isUnits())
			})
		}
		for _, name := range slices.Sorted(maps.Keys(s.variables)) {
			final := name
			for n := 1; isTaken(final) || final != name && s.variables[final] != nil; n++ {
				final = strings.TrimSuffix(fmt.Sprintf("%s_%s_%d", s.label, name, n), "_1")
			}
			s.variables[name].final = final
			for _, u := range viewers[s] {
				taken[u][final] = s
			}
		}
	}
}

func (s *space) isUnits() bool { return strings.HasPrefix(s.key, "unit:") }

// named returns a body with each var's final name in the place of its token.
func (e *estate) named(body importer.Body) importer.Body {
	body = slices.Clone(body)
	for i, it := range body {
		body[i].Name, body[i].Value, body[i].Body = e.withNames(it.Name), e.withNames(it.Value), e.named(it.Body)
	}
	return body
}

func (e *estate) withNames(text string) string {
	if !strings.Contains(text, "\x01") {
		return text
	}
	return token.ReplaceAllStringFunc(text, func(found string) string {
		if v := e.variableOf("var." + found); v != nil {
			return v.final
		}
		return found
	})
}
