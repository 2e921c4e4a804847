// Package python compiles the Python that compositions are written in to a
// Starlark program. It runs nothing.
//
// The parser builds Starlark's syntax tree directly, with the positions of the
// user's own text. Wherever the two languages differ in meaning, or an operation
// may allocate, the tree calls a function whose name starts with "$", which no
// script can spell. Package interp supplies those.
package python

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

const (
	// MaxSource is the size of the largest script, in bytes.
	MaxSource = 1 << 20
	maxDepth  = 1000
)

// Error is a fault in a script's text.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s, line %d: %s", e.File, e.Line, e.Message) }

// Names tells the compiler about the runtime.
type Names struct {
	// Predeclared reports whether every script has a name without defining it.
	Predeclared func(name string) bool
	// Method reports whether a built-in type has an attribute of this name.
	// Reading any other attribute needs no call.
	Method func(name string) bool
}

var options = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// Compile returns the program for a script, or an *Error. file is what errors call it.
func Compile(file, source string, names Names) (program *starlark.Program, err error) {
	if len(source) > MaxSource {
		return nil, &Error{file, 1, "the script is larger than 1 MiB; split it into modules"}
	}
	defer func() {
		if r := recover(); r != nil {
			fault, ok := r.(*Error)
			if !ok {
				panic(r)
			}
			program, err = nil, fault
		}
	}()
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(source, "\ufeff"))
	if !utf8.ValidString(source) {
		return nil, &Error{file, 1, "the script is not UTF-8"}
	}
	s := &scanner{file: &file, src: source, line: 1}
	p := &parser{tokens: s.all(), names: names, displays: map[syntax.Expr][]syntax.Expr{}}
	tree := &syntax.File{Path: file, Stmts: p.module(), Options: options}
	program, err = starlark.FileProgram(tree, names.Predeclared)
	if faults, ok := errors.AsType[resolve.ErrorList](err); ok {
		message := "SyntaxError: " + faults[0].Msg
		if rest, undefined := strings.CutPrefix(faults[0].Msg, "undefined: "); undefined {
			name, hint, _ := strings.Cut(rest, " ")
			message = strings.TrimSpace(fmt.Sprintf("NameError: name '%s' is not defined %s", name, hint))
		}
		return nil, &Error{file, int(faults[0].Pos.Line), message}
	}
	return program, err
}

func fail(at syntax.Position, format string, args ...any) {
	panic(&Error{at.Filename(), int(at.Line), "SyntaxError: " + fmt.Sprintf(format, args...)})
}

// remedies are for the parts of Python that are left out, by their keyword.
var remedies = map[string]string{
	"async":    "a script does no I/O, so write a plain def, and read other objects through self.requireds",
	"await":    "a script does no I/O, so call the function plainly, and read other objects through self.requireds",
	"try":      "test first instead: a missing field is false, and raises nothing",
	"yield":    "build a list and return it",
	"global":   "keep the value on self, or in a dict or list",
	"nonlocal": "keep the value on self, or in a dict or list",
	"match":    "use if and elif",
	":=":       "assign on a line of its own",
}

func unsupported(t token) {
	panic(&Error{t.pos.Filename(), int(t.pos.Line), fmt.Sprintf("'%s' is not supported; %s", t.text, remedies[t.text])})
}
