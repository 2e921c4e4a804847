package interp

import (
	"slices"
	"strings"

	"go.starlark.net/starlark"
)

// Func is a function that is written in Go.
type Func struct {
	Opaque
	name string
	call func(m *Machine, args []Value, kwargs []starlark.Tuple) Value
	// holds is set only for a type such as str. It reports whether a value is of that type.
	holds func(Value) bool
}

// Variadic makes a function that takes its arguments as they come.
func Variadic(name string, call func(m *Machine, args []Value, kwargs []starlark.Tuple) Value) *Func {
	return &Func{name: name, call: call}
}

// Def makes a function from a signature such as "sorted iterable key? reverse?".
// body gets one argument for each parameter: nil for an optional one that was
// left out. It may return nil for None.
func Def(signature string, body func(m *Machine, a []Value) Value) *Func {
	words := strings.Fields(signature)
	return Variadic(words[0], func(m *Machine, args []Value, kwargs []starlark.Tuple) Value {
		return body(m, m.Arguments(words[0], args, kwargs, words[1:]...))
	})
}

// Arguments matches a call's arguments to parameters, as Def does.
func (m *Machine) Arguments(function string, args []Value, kwargs []starlark.Tuple, params ...string) []Value {
	if len(args) == len(params) && len(kwargs) == 0 {
		return args
	}
	if len(args) > len(params) {
		m.Fail("TypeError: %s() was given too many arguments", function)
	}
	all := make([]Value, len(params))
	copy(all, args)
	for _, pair := range kwargs {
		name := string(pair[0].(starlark.String))
		i := slices.IndexFunc(params, func(param string) bool { return strings.TrimSuffix(param, "?") == name })
		if i < 0 || all[i] != nil {
			m.Fail("TypeError: %s() got an unexpected or repeated argument '%s'", function, name)
		}
		all[i] = pair[1]
	}
	for i, param := range params {
		if all[i] == nil && !strings.HasSuffix(param, "?") {
			m.Fail("TypeError: %s() is missing its argument '%s'", function, param)
		}
	}
	return all
}

// Name is the function's name.
func (f *Func) Name() string { return f.name }

// Type names the type, in errors.
func (f *Func) Type() string { return "function" }

// Attr gives __name__.
func (f *Func) Attr(name string) (Value, error) {
	if name == "__name__" {
		return starlark.String(f.name), nil
	}
	return nil, nil
}

// CallInternal implements starlark.Callable.
func (f *Func) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (Value, error) {
	m := machineOf(thread)
	m.Tick(10)
	if v := f.call(m, args, kwargs); v != nil {
		return v, nil
	}
	return starlark.None, nil
}

// Bind returns fn with its first argument supplied.
func Bind(fn, self Value) Value { return &method{fn: fn, self: self} }

type method struct {
	Opaque
	fn, self Value
}

func (*method) Name() string { return "method" }

func (*method) Type() string { return "method" }

func (b *method) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (Value, error) {
	args = append(append(make(starlark.Tuple, 0, len(args)+1), b.self), args...)
	if f, ok := b.fn.(*Func); ok {
		return f.CallInternal(thread, args, kwargs)
	}
	return machineOf(thread).Invoke(b.fn, args, kwargs), nil
}

// Table returns functions by their names.
func Table(funcs ...*Func) map[string]*Func {
	table := make(map[string]*Func, len(funcs))
	for _, f := range funcs {
		table[f.name] = f
	}
	return table
}
