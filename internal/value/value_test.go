package value

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestStoredKeepsEverything(t *testing.T) {
	secret := cty.StringVal("s").Mark(Sensitive)
	for _, v := range []cty.Value{
		cty.MustParseNumberVal("111111111111111111111111111111.000000001"),
		cty.StringVal("${x} <\"é\"> \x00\n"),
		cty.NullVal(cty.List(cty.String)),
		cty.DynamicVal.Mark(Sensitive),
		cty.EmptyObjectVal.Mark(Volatile),
		cty.SetVal([]cty.Value{cty.True, cty.UnknownVal(cty.Bool)}),
		cty.ListVal([]cty.Value{secret, cty.StringVal("a")}),
		cty.MapVal(map[string]cty.Value{"a": cty.UnknownVal(cty.Number), "b": cty.Zero}),
		cty.ObjectVal(map[string]cty.Value{"none": cty.NullVal(cty.DynamicPseudoType), "t": cty.TupleVal([]cty.Value{cty.ListValEmpty(cty.Bool)})}),
	} {
		var back Stored
		data, err := json.Marshal(Store(v))
		if err == nil {
			err = json.Unmarshal(data, &back)
		}
		if err != nil || !back.RawEquals(v) {
			t.Errorf("%#v came back from %s as %#v, %v", v, data, back.Value, err)
		}
	}
}

func TestFromJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"b": 0.10, "a": 18446744073709551617}`: `{"a":18446744073709551617,"b":0.1}`,
		"{\n\"a\": ]":                            "line 2",
		"{} {}":                                  "more after",
		"{":                                      "ends too soon",
		"1e999999999":                            "out of range",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): "nests more than 200",
	} {
		v, err := FromJSON([]byte(text))
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && string(Canonical(v)) != want {
			t.Errorf("%.20s gives %#v, %v; want %s", text, v, err, want)
		}
	}
}

func TestRefines(t *testing.T) {
	object := func(a, b cty.Value) cty.Value { return cty.ObjectVal(map[string]cty.Value{"a": a, "b": b}) }
	planned := object(cty.DynamicVal, cty.True)
	if !Refines(object(cty.Zero, cty.True), planned) {
		t.Error("filling in an unknown must refine")
	}
	for _, now := range []cty.Value{object(cty.Zero, cty.False), object(cty.Zero, cty.DynamicVal), cty.DynamicVal, cty.EmptyObjectVal} {
		if Refines(now, planned) {
			t.Errorf("%#v must not refine", now)
		}
	}
}
