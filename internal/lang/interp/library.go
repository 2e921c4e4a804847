package interp

import (
	"container/list"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/python"
)

// The bounds of the cache: on the number of programs, and on the size of their source.
const (
	maxPrograms   = 512
	maxCachedText = 16 << 20
)

// Library is what runs share: the built-in names, and compiled scripts. None of
// it can be changed by a script. It is safe for concurrent use.
type Library struct {
	module      string
	exports     starlark.StringDict
	predeclared starlark.StringDict

	mu       sync.Mutex
	programs map[script]*list.Element
	// recent lists the cached programs as values of the type compiled, the most recently used first.
	recent list.List
	size   int
}

type script struct{ file, source string }

type compiled struct {
	script
	program *starlark.Program
}

// NewLibrary returns a library in which scripts have the host's exports, both
// as built-in names and as the module of that name.
func NewLibrary(module string, exports starlark.StringDict) *Library {
	names := starlark.StringDict{"object": NewClass("object"), "__name__": starlark.String("composite")}
	for _, f := range slices.Concat(operators(), syntaxFuncs(), builtins(), typeFuncs()) {
		names[f.name] = f
	}
	for _, name := range []string{
		"Exception", "AssertionError", "AttributeError", "IndexError", "KeyError", "LookupError",
		"NotImplementedError", "RuntimeError", "TypeError", "ValueError",
	} {
		names[name] = exception(name)
	}
	maps.Copy(names, exports)
	return &Library{module: module, exports: exports, predeclared: names, programs: map[script]*list.Element{}}
}

// Compile returns the program for a script's text, from the cache if it is there.
func (l *Library) Compile(file, source string) (*starlark.Program, error) {
	key := script{file, source}
	if program := l.cached(key); program != nil {
		return program, nil
	}
	// The text may be a part of a large request, which the cache must not keep alive.
	key.source = strings.Clone(source)
	program, err := python.Compile(file, key.source, python.Names{Predeclared: l.predeclared.Has, Method: IsMethod})
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.programs[key] == nil {
		l.programs[key] = l.recent.PushFront(compiled{key, program})
		l.size += len(source)
	}
	for len(l.programs) > maxPrograms || l.size > maxCachedText {
		oldest := l.recent.Remove(l.recent.Back()).(compiled)
		delete(l.programs, oldest.script)
		l.size -= len(oldest.source)
	}
	return program, nil
}

func (l *Library) cached(key script) *starlark.Program {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.programs[key]
	if e == nil {
		return nil
	}
	l.recent.MoveToFront(e)
	return e.Value.(compiled).program
}
