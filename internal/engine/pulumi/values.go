package pulumi

import (
	"encoding/json"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// The marks by which Pulumi's JSON tells special values from plain ones.
const (
	signatureKey    = "4dabf18193072939515e22adb298388d"
	secretSignature = "1b47061264138c4ac30d75fd1eb44270"
	unknownText     = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
)

// properties are a resource's inputs or outputs, as Pulumi writes them.
type properties map[string]json.RawMessage

// decode converts properties. hidden stands for each secret that is not in clear.
func (p properties) decode(hidden cty.Value) (cty.Value, error) {
	fields := map[string]cty.Value{}
	for name, raw := range p {
		v, err := value.FromJSON(raw)
		if err == nil {
			fields[name], err = interpret(v, hidden)
		}
		if err != nil {
			return cty.NilVal, err
		}
	}
	return cty.ObjectVal(fields), nil
}

func interpret(v, hidden cty.Value) (_ cty.Value, err error) {
	fields, elements := value.Fields(v), value.Elements(v)
	switch signature, _ := value.Text(fields[signatureKey]); {
	case v.RawEquals(cty.StringVal(unknownText)):
		return cty.DynamicVal, nil
	case signature == secretSignature:
		decrypted, ok := fields["value"]
		if text, isText := value.Text(fields["plaintext"]); isText {
			decrypted, err = value.FromJSON([]byte(text))
		} else if !ok {
			return hidden.Mark(value.Sensitive), nil
		}
		if err == nil {
			decrypted, err = interpret(decrypted, hidden)
		}
		if err != nil {
			return cty.NilVal, err
		}
		return decrypted.Mark(value.Sensitive), nil
	case value.IsMap(v):
		delete(fields, signatureKey)
		for key, field := range fields {
			fields[key], err = interpret(field, hidden)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.ObjectVal(fields), nil
	case value.IsList(v):
		for i, e := range elements {
			elements[i], err = interpret(e, hidden)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.TupleVal(elements), nil
	}
	return v, nil
}
