package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/corbel-iac/corbel/internal/value"
)

// Decode fills a struct from the settings, by the fields' `corbel:"NAME"` tags;
// the tags "$label" and "$scopes" give a block's label and the scopes. Settings
// with no field are passed over, and a null leaves its field as it was, so set
// defaults first. Embedded structs share their parent's settings.
//
// A field may be a string type (source.Path), a bool, a number, a time.Duration,
// a struct (a block or object), or a pointer to, slice of or map of these; all
// lose their marks. A cty.Value field keeps marks and unknowns, and is null when
// unset. An unknown value for any other field gives ErrNotKnown.
func (s *Stack) Decode(into any) error { return s.DecodeValue(s.Settings.Value, into) }

// DecodeValue is Decode for one value, such as that of a cty.Value field; at is
// the path of its setting, for errors.
func (s *Stack) DecodeValue(v cty.Value, into any, at ...string) error {
	return s.decode(v, reflect.ValueOf(into).Elem(), at)
}

var (
	ctyValueType = reflect.TypeFor[cty.Value]()
	durationType = reflect.TypeFor[time.Duration]()
)

func (s *Stack) decode(v cty.Value, into reflect.Value, at []string) error {
	if v == cty.NilVal {
		v = cty.NullVal(cty.DynamicPseudoType)
	}
	switch {
	case into.Type() == ctyValueType:
		into.Set(reflect.ValueOf(v))
		return nil
	case !v.IsKnown():
		return fmt.Errorf("%s is %w", strings.Join(at, "."), ErrNotKnown)
	case v.IsNull() && into.Kind() != reflect.Struct:
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		if into.IsNil() {
			into.Set(reflect.New(into.Type().Elem()))
		}
		return s.decode(v, into.Elem(), at)
	case reflect.Struct:
		if !v.IsNull() && !value.IsMap(v) {
			return s.wrongType(at, "an object")
		}
		return s.decodeStruct(value.Fields(v), into, at)
	case reflect.Slice:
		return s.decodeSlice(v, into, at)
	case reflect.Map:
		return s.decodeMap(v, into, at)
	}
	return s.decodePrimitive(value.Plain(v), into, at)
}

func (s *Stack) decodeStruct(fields map[string]cty.Value, into reflect.Value, at []string) error {
	for i := range into.NumField() {
		field := into.Type().Field(i)
		var err error
		switch name := field.Tag.Get("corbel"); {
		case name == ScopesKey:
			err = s.decode(fields[name], into.Field(i), nil)
		case name != "":
			err = s.decode(fields[name], into.Field(i), append(slices.Clip(at), name))
		case field.Anonymous && field.Type.Kind() == reflect.Struct:
			err = s.decodeStruct(fields, into.Field(i), at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Stack) decodeSlice(v cty.Value, into reflect.Value, at []string) error {
	if !value.IsList(v) {
		return s.wrongType(at, "a list")
	}
	elements := value.Elements(v)
	into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
	for i, e := range elements {
		where := at
		if len(at) > 0 && value.IsMap(e) && e.Type().IsObjectType() && e.Type().HasAttribute(LabelKey) {
			label, _ := value.Text(e.GetAttr(LabelKey))
			where = append(slices.Clip(at), label)
		}
		if err := s.decode(e, into.Index(i), where); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stack) decodeMap(v cty.Value, into reflect.Value, at []string) error {
	if !value.IsMap(v) {
		return s.wrongType(at, "a map")
	}
	into.Set(reflect.MakeMap(into.Type()))
	for k, e := range value.Fields(v) {
		if e.IsNull() && into.Type().Elem() != ctyValueType {
			continue
		}
		element := reflect.New(into.Type().Elem()).Elem()
		if err := s.decode(e, element, append(slices.Clip(at), k)); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(k).Convert(into.Type().Key()), element)
	}
	return nil
}

func (s *Stack) decodePrimitive(v cty.Value, into reflect.Value, at []string) error {
	if into.Type() == durationType {
		text, _ := value.Text(v)
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return s.wrongType(at, `a duration such as "90s" or "30m"`)
		}
		into.SetInt(int64(d))
		return nil
	}
	want, name := cty.Number, "a whole number"
	switch into.Kind() {
	case reflect.String:
		want, name = cty.String, "a string"
	case reflect.Bool:
		want, name = cty.Bool, "true or false"
	case reflect.Float64:
		name = "a number"
	}
	v, err := convert.Convert(v, want)
	if err != nil || gocty.FromCtyValue(v, into.Addr().Interface()) != nil {
		return s.wrongType(at, name)
	}
	return nil
}

func (s *Stack) wrongType(at []string, want string) error {
	return s.Errorf(at, "Wrong type of value", "%s must be %s.", strings.Join(at, "."), want)
}
