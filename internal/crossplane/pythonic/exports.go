package pythonic

import (
	"encoding/base64"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/interp"
)

// api is what all runs share. It is built on first use, so that other commands do not pay for it.
type api struct {
	library *interp.Library
	base    *interp.Class
}

var sharedAPI = sync.OnceValue(func() api {
	base := interp.NewClass("BaseComposite",
		interp.Variadic("__init__", func(*interp.Machine, []value, []starlark.Tuple) value { return nil }),
		interp.Def("compose self", func(m *interp.Machine, a []value) value {
			m.Fail("NotImplementedError: the class %s has no compose method; add 'def compose(self):'", a[0].Type())
			return nil
		}))
	exports := starlark.StringDict{"BaseComposite": base, "append": starlark.MakeInt(appendIndex)}
	for _, f := range []*interp.Func{
		interp.Variadic("Map", func(m *interp.Machine, args []value, kwargs []starlark.Tuple) value {
			return runOf(m).newData(m.Invoke(m.Builtin("dict"), args, kwargs))
		}),
		interp.Variadic("List", func(m *interp.Machine, args []value, kwargs []starlark.Tuple) value {
			m.Arguments("List", nil, kwargs)
			return runOf(m).newData(starlark.Tuple(args))
		}),
		interp.Def("Unknown", func(m *interp.Machine, _ []value) value { return runOf(m).newRoot("", nil) }),
		ofText("Json", true, (*run).parseJSON),
		ofText("YamlAll", true, func(r *run, text string) value { return r.newData(r.parseYAML(text)) }),
		ofText("Yaml", true, func(r *run, text string) value {
			documents := append(r.parseYAML(text), starlark.None)
			if len(documents) > 2 {
				r.m.Fail("YAMLError: this text has several documents; read it with YamlAll")
			}
			return r.newData(documents[0])
		}),
		ofText("B64Encode", false, (*run).encodeBase64),
		ofText("B64Decode", false, (*run).decodeBase64),
	} {
		exports[f.Name()] = f
	}
	return api{interp.NewLibrary("crossplane.pythonic", exports), base}
})

func runOf(m *interp.Machine) *run { return m.Host.(*run) }

// ofText makes a function of one string, whose result is unknown if that is.
func ofText(name string, givesData bool, f func(r *run, text string) value) *interp.Func {
	return interp.Def(name+" string", func(m *interp.Machine, a []value) value {
		text := a[0]
		switch v := text.(type) {
		case interp.Data:
			text = m.Format(v, "")
		case starlark.Bytes:
			text = starlark.String(v)
		}
		if _, unknown := text.(*interp.Unknown); !unknown {
			return f(runOf(m), m.Text(text))
		}
		if givesData {
			return runOf(m).newData(text)
		}
		return text
	})
}

func (r *run) encodeBase64(text string) value {
	r.m.Charge(len(text), 3)
	return r.derive(text, base64.StdEncoding.EncodeToString([]byte(text)))
}

func (r *run) decodeBase64(text string) value {
	r.m.Charge(len(text), 3)
	data, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		r.m.Fail("ValueError: this value is not base64")
	}
	return r.derive(text, r.text(string(data)))
}

func (r *run) derive(from, to string) value {
	if r.derived != nil {
		r.derived(from, to)
	}
	return starlark.String(to)
}

// newData returns a copy of v that belongs to nothing.
func (r *run) newData(v value) *node {
	n := r.newRoot("", nil)
	n.set(v)
	return n
}

func (r *run) dict(pairs []starlark.Tuple) *starlark.Dict {
	d := r.m.NewDict()
	for _, pair := range pairs {
		r.m.Put(d, pair[0], pair[1])
	}
	return d
}
