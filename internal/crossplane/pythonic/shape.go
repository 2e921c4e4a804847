package pythonic

import (
	"maps"
	"slices"
	"sync"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"go.starlark.net/starlark"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/corbel-iac/corbel/internal/suggest"
)

type shapeKind uint8

const (
	messageShape shapeKind = iota
	tableShape             // map<string, T>
	repeatedShape
	structShape // google.protobuf.Struct, whose fields are free data
	textShape
	bytesShape
	numberShape // an enum or an integer
)

// shape is the type of one field of the protocol.
type shape struct {
	kind   shapeKind
	name   string
	number protowire.Number
	// byName and byNumber are the fields of a message.
	byName   map[string]*shape
	byNumber map[protowire.Number]*shape
	// element is what a table or a repeated field holds.
	element *shape
}

var (
	requestShape = sync.OnceValue(func() *shape {
		return shapeOfMessage((*fnv1.RunFunctionRequest)(nil).ProtoReflect().Descriptor())
	})
	responseShape = sync.OnceValue(func() *shape {
		return shapeOfMessage((*fnv1.RunFunctionResponse)(nil).ProtoReflect().Descriptor())
	})
)

func shapeOfMessage(message protoreflect.MessageDescriptor) *shape {
	if message.FullName() == "google.protobuf.Struct" {
		return &shape{kind: structShape}
	}
	s := &shape{byName: map[string]*shape{}, byNumber: map[protowire.Number]*shape{}}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		var f *shape
		switch {
		case field.IsMap():
			f = &shape{kind: tableShape, element: shapeOfOne(field.MapValue())}
		case field.IsList():
			f = &shape{kind: repeatedShape, element: shapeOfOne(field)}
		default:
			f = shapeOfOne(field)
		}
		f.name, f.number = string(field.Name()), field.Number()
		s.byName[f.name], s.byNumber[f.number] = f, f
	}
	return s
}

func shapeOfOne(field protoreflect.FieldDescriptor) *shape {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return shapeOfMessage(field.Message())
	case protoreflect.StringKind:
		return &shape{kind: textShape}
	case protoreflect.BytesKind:
		return &shape{kind: bytesShape}
	}
	return &shape{kind: numberShape}
}

// below returns the shape of a child of n, whose shape is s.
func (s *shape) below(n *node, key string) *shape {
	if s.kind != messageShape {
		return s.element
	}
	field := s.byName[key]
	if field == nil {
		n.fail("AttributeError: the message %s has no field '%s'.%s",
			pathOf(n.chain()), key, suggest.OrList(key, slices.Sorted(maps.Keys(s.byName)), "fields"))
	}
	return field
}

func (s *shape) form() form {
	switch s.kind {
	case messageShape, tableShape, structShape:
		return mapping
	case repeatedShape:
		return list
	}
	return scalar
}

func (s *shape) takes(f form, v value) bool {
	if f != scalar || s.form() != scalar {
		return f == s.form()
	}
	if i, ok := v.(starlark.Int); ok {
		_, fits := i.Int64()
		return fits && s.kind == numberShape
	}
	_, isText := v.(starlark.String)
	return isText && s.kind != numberShape
}
