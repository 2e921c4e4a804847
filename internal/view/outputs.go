package view

import (
	"encoding/json"
	"errors"
	"strings"

	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

type rawJSON = json.RawMessage

// Outputs prints an object of outputs. What is still marked sensitive is masked.
func (v *View) Outputs(outputs cty.Value) {
	if v.JSON {
		v.Value(outputs)
		return
	}
	var b strings.Builder
	fields := value.Fields(outputs)
	for _, name := range value.Keys(outputs) {
		b.WriteString(printable(name) + " = " + literal(value.MaskedJSON(fields[name])) + "\n")
	}
	v.print(b.String())
}

// Value prints one value as JSON, with what is still marked sensitive masked.
func (v *View) Value(one cty.Value) { v.Write(append(value.MaskedJSON(one), '\n')) }

// Raw prints a string, number or bool with no quotes and no line end.
func (v *View) Raw(one cty.Value) error {
	text, ok := value.Text(one)
	switch {
	case value.IsSensitive(one):
		return errors.New("the value is sensitive; add --show-sensitive to print it")
	case !ok && !one.IsNull() && one.Type() == cty.Bool:
		text = string(value.MaskedJSON(one))
	case !ok:
		return errors.New("--raw prints only a string, a number or a bool; leave it out to get JSON")
	}
	v.print(text)
	return nil
}

// OutputsYAML returns outputs as a file for git: sorted, and without those that
// are secret or differ at each reading.
func OutputsYAML(outputs cty.Value) ([]byte, error) {
	fields := value.Fields(outputs)
	for name, one := range fields {
		if one.ContainsMarked() {
			delete(fields, name)
		}
	}
	text, err := ctyyaml.Standard.Marshal(cty.ObjectVal(fields))
	return append([]byte("# Written by `corbel output --store`. Sensitive outputs are left out.\n"), text...), err
}
