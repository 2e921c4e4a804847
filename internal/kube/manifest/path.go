package manifest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a field: spec.ports[0].port, data["tls.crt"] or
// spec.containers[name=app].image.
type Path []step

// step is a key, which may also be a list's index, or with field set the list
// item whose field has the value key.
type step struct {
	key, field string
	index      bool
}

// Keys returns the path along a chain of keys.
func Keys(keys ...string) Path {
	path := make(Path, len(keys))
	for i, key := range keys {
		path[i].key = key
	}
	return path
}

// Key returns p extended by a key.
func (p Path) Key(key string) Path { return append(slices.Clip(p), step{key: key}) }

// Index returns p extended by a position in a list.
func (p Path) Index(i int) Path {
	return append(slices.Clip(p), step{key: strconv.Itoa(i), index: true})
}

// Named returns p extended by the item of a list that has this name.
func (p Path) Named(name string) Path { return append(slices.Clip(p), step{key: name, field: "name"}) }

var (
	plainKey = regexp.MustCompile(`^[\w-]+$`)
	pathStep = regexp.MustCompile(`^(?:\.?\[(?:(\d+)|("(?:[^"\\]|\\.)*")|'([^']*)'|(\w+)=([^\]]+))\]|\.((?:[^.\[\]\\{}]|\\.)+))`)
)

func (p Path) String() string {
	var b strings.Builder
	for i, s := range p {
		switch {
		case s.index:
			b.WriteString("[" + s.key + "]")
		case s.field != "":
			b.WriteString("[" + s.field + "=" + s.key + "]")
		case !plainKey.MatchString(s.key):
			b.WriteString("[" + strconv.Quote(s.key) + "]")
		case i > 0:
			b.WriteString("." + s.key)
		default:
			b.WriteString(s.key)
		}
	}
	return b.String()
}

// ParsePath reads the form of Path.String, and kubectl's a\.b and ['a.b'].
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf(`%q is not a field path such as spec.clusterIP, spec.ports[0].port, spec.ports[name=http].port or data["tls.crt"]`, text)
		}
		s := step{key: m[1] + m[3] + m[5] + strings.ReplaceAll(m[6], `\.`, "."), field: m[4], index: m[1] != ""}
		if m[2] != "" {
			var err error
			s.key, err = strconv.Unquote(m[2])
			if err != nil {
				return nil, fmt.Errorf("the key %s in the path %q is badly quoted", m[2], text)
			}
		}
		path, rest = append(path, s), rest[len(m[0]):]
	}
	return path, nil
}

// Under reports whether p begins with a chain of keys.
func (p Path) Under(keys ...string) bool {
	return len(p) >= len(keys) && slices.Equal(p[:len(keys)], Keys(keys...))
}

// Find returns the value that p leads to. Where a key is missing it is joined
// to the next, so that data.tls.crt finds the key "tls.crt".
func (p Path) Find(v any) (any, bool) {
	if len(p) == 0 {
		return v, v != nil
	}
	switch v := v.(type) {
	case Fields:
		key := ""
		for i, s := range p {
			if s.field != "" {
				break
			}
			key += s.key
			if found, ok := p[i+1:].Find(v[key]); ok {
				return found, true
			}
			key += "."
		}
	case []any:
		for i, item := range v {
			s := p[0]
			if s.field == "" && s.key == strconv.Itoa(i) || s.field != "" && fmt.Sprint(Get(item, s.field)) == s.key {
				return p[1:].Find(item)
			}
		}
	}
	return nil, false
}

func sortedKeys(fields Fields) []string { return slices.Sorted(maps.Keys(fields)) }
