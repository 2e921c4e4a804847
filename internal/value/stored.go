package value

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// Stored is a cty value that survives JSON whole: its type, its marks and its
// unknown parts. Sensitive parts are in clear, so what holds one is encrypted.
// The zero Stored is "no value".
type Stored struct{ cty.Value }

// Store wraps v.
func Store(v cty.Value) Stored { return Stored{v} }

// IsZero reports whether there is no value, not even null.
func (s Stored) IsZero() bool { return s.Value == cty.NilVal }

// node is the stored form. A part with no marks or unknowns inside it is a Type
// and a Value; any other is taken apart into Fields or Elements.
type node struct {
	Type     json.RawMessage `json:"t,omitempty"`
	Value    json.RawMessage `json:"v,omitempty"`
	Unknown  bool            `json:"u,omitempty"`
	Marks    []Mark          `json:"m,omitempty"`
	Shape    string          `json:"s,omitempty"`
	Fields   map[string]node `json:"f,omitempty"`
	Elements []node          `json:"e,omitempty"`
}

// MarshalJSON writes the stored form.
func (s Stored) MarshalJSON() ([]byte, error) {
	if s.IsZero() {
		return []byte("null"), nil
	}
	n, err := toNode(s.Value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(n)
}

// UnmarshalJSON reads the stored form.
func (s *Stored) UnmarshalJSON(data []byte) error {
	var n *node
	err := json.Unmarshal(data, &n)
	s.Value = cty.NilVal
	if err == nil && n != nil {
		s.Value, err = n.value()
	}
	return err
}

func toNode(v cty.Value) (n node, err error) {
	v, marks := v.Unmark()
	for m := range marks {
		if m, ok := m.(Mark); ok {
			n.Marks = append(n.Marks, m)
		}
	}
	slices.Sort(n.Marks)
	t := v.Type()
	switch {
	case !v.IsKnown():
		n.Unknown = true
		n.Type, err = ctyjson.MarshalType(t)
	case !v.ContainsMarked() && v.IsWhollyKnown():
		n.Type, err = ctyjson.MarshalType(t)
		if err == nil {
			n.Value, err = JSON(v)
		}
	case IsMap(v):
		if t.IsMapType() {
			n.Shape = "map"
		}
		n.Fields = map[string]node{}
		for k, e := range Fields(v) {
			n.Fields[k], err = toNode(e)
			if err != nil {
				break
			}
		}
	default:
		if t.IsListType() {
			n.Shape = "list"
		} else if t.IsSetType() {
			n.Shape = "set"
		}
		for _, e := range Elements(v) {
			child, err := toNode(e)
			if err != nil {
				return n, err
			}
			n.Elements = append(n.Elements, child)
		}
	}
	return n, err
}

func (n node) value() (cty.Value, error) {
	v, err := n.unmarked()
	if err != nil {
		return cty.NilVal, fmt.Errorf("reading a stored value: %w", err)
	}
	for _, m := range n.Marks {
		v = v.Mark(m)
	}
	return v, nil
}

func (n node) unmarked() (v cty.Value, err error) {
	switch {
	case len(n.Fields) > 0:
		fields := make(map[string]cty.Value, len(n.Fields))
		for k, child := range n.Fields {
			fields[k], err = child.value()
			if err != nil {
				return v, err
			}
		}
		if n.Shape == "map" && cty.CanMapVal(fields) {
			return cty.MapVal(fields), nil
		}
		return cty.ObjectVal(fields), nil
	case len(n.Elements) > 0:
		elements := make([]cty.Value, len(n.Elements))
		for i, child := range n.Elements {
			elements[i], err = child.value()
			if err != nil {
				return v, err
			}
		}
		if n.Shape == "list" && cty.CanListVal(elements) {
			return cty.ListVal(elements), nil
		}
		if n.Shape == "set" && cty.CanSetVal(elements) {
			return cty.SetVal(elements), nil
		}
		return cty.TupleVal(elements), nil
	case n.Type == nil:
		return v, errors.New("a part of the value has no type")
	}
	t, err := ctyjson.UnmarshalType(n.Type)
	if err != nil {
		return v, err
	}
	if n.Unknown {
		return cty.UnknownVal(t), nil
	}
	return FromTypedJSON(n.Value, t)
}

// FromTypedJSON reads plain JSON as a value of type t. Where t leaves a part's
// type open, that part is read as FromJSON does.
func FromTypedJSON(data []byte, t cty.Type) (cty.Value, error) {
	if len(data) == 0 {
		return cty.NullVal(t), nil
	}
	v, err := ctyjson.Unmarshal(data, t)
	if err != nil && t.HasDynamicTypes() {
		return FromJSON(data)
	}
	return v, err
}
