package jinja

import (
	"math/big"
	"slices"
	"strings"
)

// unsupportedAttributes are those that Python's types have and that are not
// implemented. They must not read as undefined.
var unsupportedAttributes = map[string]string{
	"string": "casefold encode expandtabs format_map isdecimal isidentifier isnumeric isprintable istitle maketrans swapcase translate",
	"dict":   "fromkeys popitem",
	"int":    "as_integer_ratio bit_count bit_length conjugate denominator from_bytes imag is_integer numerator real to_bytes",
	"float":  "as_integer_ratio conjugate from_number fromhex hex imag is_integer real",
	"range":  "count index start step stop",
}

// attribute is Python's getattr.
func attribute(v Value, name string) (Value, bool) {
	if strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__") {
		refuse("the attribute %s", name)
	}
	kind := strings.Replace(typeName(v), "bool", "int", 1)
	if slices.Contains(strings.Fields(unsupportedAttributes[kind]), name) {
		refuse("the %s attribute %s", kind, name)
	}
	var method function
	switch v := v.(type) {
	case object:
		return v.attribute(name)
	case string:
		method = stringMethod(v, name)
	case *List:
		method = listMethod(v, name)
	case tuple:
		method = sequenceMethod(v, name)
	case *Dict:
		method = dictMethod(v, name)
	case nil, bool, *big.Int, float64, numbers:
	default:
		refuse("the attribute %s of a %s", name, kind)
	}
	return method, method != nil
}

func (n *namespace) attribute(name string) (Value, bool) { return n.get(name) }

func (g group) attribute(name string) (Value, bool) {
	switch name {
	case "grouper":
		return g.grouper, true
	case "list":
		return g.list, true
	}
	return attribute(plain(g), name)
}

func position(of, v Value) int {
	i := slices.IndexFunc(items(of), func(e Value) bool { return equal(e, v) })
	if i < 0 {
		fail("%s is not in the %s", repr(v, 0), typeName(of))
	}
	return i
}

func sequenceMethod(of Value, name string) function {
	switch name {
	case "index":
		return with("value", func(v []Value) Value { return integer(position(of, v[0])) })
	case "count":
		return with("value", func(v []Value) Value {
			return integer(len(slices.DeleteFunc(items(of), func(e Value) bool { return !equal(e, v[0]) })))
		})
	}
	return nil
}

func listMethod(l *List, name string) function {
	changes := func(params string, f func(v []Value) []Value, defaults ...Value) function {
		return with(params, func(v []Value) Value {
			l.Items = f(v)
			checkSize(len(l.Items), maxItems)
			return nil
		}, defaults...)
	}
	switch name {
	case "append":
		return changes("value", func(v []Value) []Value { return append(l.Items, v[0]) })
	case "extend":
		return changes("values", func(v []Value) []Value { return append(l.Items, items(v[0])...) })
	case "insert":
		return changes("index value", func(v []Value) []Value {
			return slices.Insert(l.Items, len(items(slice(l, nil, integer(intArgument(v[0])), nil))), v[1])
		})
	case "remove":
		return changes("value", func(v []Value) []Value {
			i := position(l, v[0])
			return slices.Delete(l.Items, i, i+1)
		})
	case "clear":
		return changes("", func([]Value) []Value { return nil })
	case "reverse":
		return changes("", func([]Value) []Value { return reversed(l.Items) })
	case "sort":
		return changes("reverse", func(v []Value) []Value { return sorted(l.Items, usable, truth(v[0])) }, false)
	case "copy":
		return with("", func([]Value) Value { return &List{items(l)} })
	case "pop":
		return with("index", func(v []Value) Value {
			popped, ok := index(l, v[0])
			if !ok {
				fail("the list has nothing to pop at %s", repr(v[0], 0))
			}
			i := (intArgument(v[0]) + len(l.Items)) % len(l.Items)
			l.Items = slices.Delete(l.Items, i, i+1)
			return popped
		}, integer(-1))
	}
	return sequenceMethod(l, name)
}

func dict(v Value) *Dict {
	d, ok := defined(v).(*Dict)
	if !ok {
		fail("a dict is needed here, not a %s", typeName(v))
	}
	return d
}

func (d *Dict) update(a arguments) *Dict {
	if len(a.positional) > 1 {
		fail("at most one argument may be without a name")
	}
	for _, from := range append(slices.Clone(a.positional), a.named) {
		if other, ok := defined(from).(*Dict); ok {
			from = tuple(other.pairs())
		}
		for _, pair := range mapped(items(from), items) {
			if len(pair) != 2 {
				fail("a dict is made of pairs, not of %d values", len(pair))
			}
			d.Set(pair[0], pair[1])
		}
	}
	return d
}

func dictMethod(d *Dict, name string) function {
	switch name {
	case "keys", "values", "items":
		return with("", func([]Value) Value { return view{d, name} })
	case "get", "setdefault":
		return with("key fallback", func(v []Value) Value {
			if found, ok := d.get(v[0]); ok {
				return usable(found)
			}
			if name == "setdefault" {
				d.Set(v[0], v[1])
			}
			return v[1]
		}, nil)
	case "pop":
		return with("key fallback", func(v []Value) Value {
			if found, ok := d.remove(v[0]); ok {
				return found
			}
			if typeIs[unset](v[1]) {
				fail("the dict has no %s", repr(v[0], 0))
			}
			return v[1]
		}, unset{})
	case "update":
		return func(a arguments) Value {
			d.update(a)
			return nil
		}
	case "copy":
		return func(a arguments) Value {
			a.bind("")
			return new(Dict).update(a.after(d))
		}
	case "clear":
		return with("", func([]Value) Value {
			*d = Dict{}
			return nil
		})
	}
	return nil
}

// global returns one of Jinja2's own functions, or nil.
func global(name string) function {
	switch name {
	case "range":
		return func(a arguments) Value {
			if len(a.positional) == 1 {
				a = a.after(integer(0))
			}
			v := mapped(a.bind("start stop step", integer(1)), intArgument)
			if v[2] == 0 {
				fail("a range's step cannot be zero")
			}
			return numbers{v[0], v[1], v[2]}
		}
	case "dict":
		return func(a arguments) Value { return new(Dict).update(a) }
	case "namespace":
		return func(a arguments) Value { return &namespace{*new(Dict).update(a)} }
	case "joiner":
		return with("sep", func(v []Value) Value {
			var next Value = ""
			return with("", func([]Value) (now Value) {
				now, next = next, v[0]
				return now
			})
		}, ", ")
	case "cycler", "lipsum":
		refuse("the function %s", name)
	}
	return nil
}
