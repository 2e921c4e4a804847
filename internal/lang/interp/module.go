package interp

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/textfile"
)

// Module is an imported module. Each run executes the modules that it imports.
type Module struct {
	Opaque
	// Globals is nil while the module runs.
	Globals  starlark.StringDict
	children map[string]Value
}

// Type names the type, in errors.
func (*Module) Type() string { return "module" }

// Attr gives a global of the module, or a module under it that was imported.
func (mod *Module) Attr(name string) (Value, error) {
	if v := mod.Globals[name]; v != nil {
		return v, nil
	}
	return mod.children[name], nil
}

// Exec runs a script and returns its globals.
func (m *Machine) Exec(file, source string) starlark.StringDict {
	program, err := m.Library.Compile(file, source)
	if err != nil {
		panic(abort{err})
	}
	globals, err := program.Init(&m.thread, m.Library.predeclared)
	m.must(err)
	return globals
}

// Import returns the module of a dotted name.
func (m *Machine) Import(name string) *Module {
	mod := m.findModule(name)
	if mod == nil {
		remedy := "a script can import only " + m.Library.module + " and modules from the module path"
		if instead := replacements[name]; instead != "" {
			remedy += "; " + instead
		}
		m.Fail("ModuleNotFoundError: No module named '%s'; %s", name, remedy)
	}
	return mod
}

var replacements = map[string]string{
	"json":   "use Json(text) and format(Map(...), 'json')",
	"yaml":   "use Yaml(text) and format(Map(...), 'yaml')",
	"base64": "use B64Encode and B64Decode",
}

func (m *Machine) findModule(name string) *Module {
	if mod := m.modules[name]; mod != nil {
		return mod
	}
	file := strings.ReplaceAll(name, ".", "/")
	if !fs.ValidPath(file) || strings.ContainsAny(name, `/\`) {
		return nil
	}
	var outer *Module
	dot := strings.LastIndexByte(name, '.')
	if dot >= 0 {
		m.Nest(strings.Count(name, "."))
		outer = m.findModule(name[:dot])
		if outer == nil {
			return nil
		}
		if mod := m.modules[name]; mod != nil {
			return mod // its package imported it
		}
	}
	mod := &Module{children: map[string]Value{}}
	var source string
	if own := m.Library.module; strings.HasPrefix(name+".", own+".") {
		mod.Globals = m.Library.exports
	} else {
		file, source = m.locate(file)
		if file == "" && !strings.HasPrefix(own, name+".") {
			return nil
		}
	}
	if m.modules == nil {
		m.modules = map[string]*Module{}
	}
	m.modules[name] = mod
	if outer != nil {
		outer.children[name[dot+1:]] = mod
	}
	if mod.Globals == nil {
		mod.Globals = m.Exec(file, source)
	}
	return mod
}

// locate reads a module's file from the path. A folder with no __init__.py is an empty module.
func (m *Machine) locate(name string) (file, source string) {
	for _, folder := range m.Path {
		for _, candidate := range []string{name + "/__init__.py", name + ".py"} {
			data, err := fs.ReadFile(folder, candidate)
			if err == nil {
				data, err = textfile.Clean(data)
			}
			if err == nil {
				return candidate, string(data)
			}
			if _, statErr := fs.Stat(folder, candidate); statErr == nil || errors.Is(err, fs.ErrPermission) {
				m.Fail("ImportError: %s cannot be read: %v", candidate, err)
			}
		}
		if info, err := fs.Stat(folder, name); err == nil && info.IsDir() {
			file = name + "/__init__.py"
		}
	}
	return file, ""
}

func (m *Machine) importFrom(from, name string) Value {
	if rest := strings.TrimLeft(from, "."); rest != from {
		folder := m.thread.CallFrame(1).Pos.Filename()
		for range len(from) - len(rest) {
			folder = path.Dir(folder)
		}
		if folder == "." {
			m.Fail("ImportError: a relative import works only inside a package; write the module's whole name")
		}
		from = strings.ReplaceAll(path.Join(folder, rest), "/", ".")
	}
	mod := m.Import(from)
	if v := mod.Globals[name]; v != nil {
		return v
	}
	if !strings.HasPrefix(from+".", m.Library.module+".") {
		if inner := m.findModule(from + "." + name); inner != nil {
			return inner
		}
	}
	if mod.Globals == nil {
		m.Fail("ImportError: cannot import '%s' from '%s', which is still being imported; break the cycle of imports", name, from)
	}
	m.Fail("ImportError: cannot import name '%s' from '%s'", name, from)
	return nil
}
