package pythonic

import (
	"math"

	"go.starlark.net/starlark"
	"google.golang.org/protobuf/encoding/protowire"
)

// encoder writes nodes in protobuf's wire format. What is not known is left out.
type encoder struct{ b []byte }

// open starts a delimited field, whose length close fills in.
func (e *encoder) open(number protowire.Number) (start int) {
	e.b = append(protowire.AppendTag(e.b, number, protowire.BytesType), 0)
	return len(e.b)
}

func (e *encoder) close(start int) {
	size := len(e.b) - start
	if extra := protowire.SizeVarint(uint64(size)) - 1; extra > 0 {
		e.b = append(e.b, make([]byte, extra)...)
		copy(e.b[start+extra:], e.b[start:start+size])
	}
	protowire.AppendVarint(e.b[:start-1], uint64(size))
}

func (e *encoder) text(number protowire.Number, s string) {
	e.b = protowire.AppendString(protowire.AppendTag(e.b, number, protowire.BytesType), s)
}

func (e *encoder) varint(number protowire.Number, v uint64) {
	e.b = protowire.AppendVarint(protowire.AppendTag(e.b, number, protowire.VarintType), v)
}

// body writes the fields of a message, a Struct or a ListValue.
func (e *encoder) body(n *node) {
	e.b = append(e.b, n.raw...)
	for _, kid := range n.kids {
		switch {
		case kid.form == waiting || kid.form == absent && n.form != list:
		case kid.shape != nil:
			e.field(kid.shape.number, kid)
		case n.form == list:
			e.value(1, kid)
		default:
			start := e.open(1)
			e.text(1, kid.key)
			e.value(2, kid)
			e.close(start)
		}
	}
}

// field writes a known field of the protocol.
func (e *encoder) field(number protowire.Number, n *node) {
	switch n.shape.kind {
	case messageShape, structShape:
		start := e.open(number)
		e.body(n)
		e.close(start)
	case tableShape, repeatedShape:
		for _, kid := range n.kids {
			if kid.known() && n.form == list {
				e.field(number, kid)
			} else if kid.known() {
				start := e.open(number)
				e.text(1, kid.key)
				e.field(2, kid)
				e.close(start)
			}
		}
	case numberShape:
		i, _ := n.scalar.(starlark.Int).Int64()
		e.varint(number, uint64(i))
	default:
		e.text(number, string(n.scalar.(starlark.String)))
	}
}

// value writes a google.protobuf.Value. A gap in a list is null.
func (e *encoder) value(number protowire.Number, n *node) {
	start := e.open(number)
	switch v := n.scalar.(type) {
	case starlark.String:
		e.text(stringField, string(v))
	case starlark.Bool:
		e.varint(boolField, protowire.EncodeBool(bool(v)))
	case starlark.Int, starlark.Float:
		f, _ := starlark.AsFloat(v)
		e.b = protowire.AppendFixed64(protowire.AppendTag(e.b, numberField, protowire.Fixed64Type), math.Float64bits(f))
	default:
		if n.form < mapping {
			e.varint(nullField, 0)
			break
		}
		field := structField
		if n.form == list {
			field = listField
		}
		inner := e.open(field)
		e.body(n)
		e.close(inner)
	}
	e.close(start)
}
