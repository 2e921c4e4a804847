package funcs

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/corbel-iac/corbel/internal/safehcl"
	"github.com/corbel-iac/corbel/internal/value"
)

const maxTemplateDepth = 16

// template is a text to render.
type template struct {
	// name is what errors call it.
	name string
	read func() ([]byte, error)
	// version is the same only for the same text. It is NilVal if that cannot be told without reading it.
	version cty.Value
}

func (f Files) templateFile(args []cty.Value) (cty.Value, error) {
	abs, err := f.Readable(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	t := template{name: f.display(args[0]), read: func() ([]byte, error) { return f.text(args[0]) }}
	if version, _ := versionOf(abs); version != "" {
		t.version = value.Strings([]string{fmt.Sprintf("%+q", version)}) // cty would normalise the path's accents
	}
	inner := f
	inner.Dir = filepath.Dir(abs)
	return inner.render(t, args[1])
}

func (f Files) templateString(args []cty.Value) (cty.Value, error) {
	read := func() ([]byte, error) { return []byte(args[0].AsString()), nil }
	return f.render(template{name: "template", read: read, version: args[0]}, args[1])
}

// render remembers a large result, since many stacks may each render one table and take a part of it.
func (f Files) render(t template, vars cty.Value) (cty.Value, error) {
	f.depth++
	ev, vars := evaluationOf(vars)
	key := value.KeyOf("template", t.version, vars)
	mayShare := t.version != cty.NilVal && !ev.sharesNothing && f.depth <= maxTemplateDepth
	if mayShare {
		if known, ok := ev.recall(key); ok {
			return known.value, nil
		}
	}

	text, err := t.read()
	if err != nil {
		return cty.NilVal, err
	}
	if !value.IsMap(vars) {
		return cty.NilVal, function.NewArgErrorf(1, "the template's variables must be a map")
	}
	if f.depth > maxTemplateDepth {
		return cty.NilVal, fmt.Errorf("templates include each other more than %d deep", maxTemplateDepth)
	}
	e, err := ParseTemplate(text, t.name)
	if err != nil {
		return cty.NilVal, err
	}
	before := ev.steps
	ev.steps += stepsPerTemplate + len(text)/bytesPerStep
	ctx := f.Outer.NewChild()
	ctx.Variables = variablesOf(e, vars)
	ctx.Functions = f.Table()
	v, diags := ev.run(e, ctx)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	if v.Type().IsPrimitiveType() {
		v, err = convert.Convert(v, cty.String)
	}
	if err == nil && mayShare && value.IsLarge(v) && callsOnlyPure(e, ctx) {
		results.Put(key, result{value: v, steps: ev.steps - before}, v)
	}
	return v, err
}

// variablesOf returns the entries of vars that a template names. If one is missing it returns
// them all, so that the error can suggest a name.
func variablesOf(e hclsyntax.Expression, vars cty.Value) map[string]cty.Value {
	named := map[string]cty.Value{}
	for _, t := range e.Variables() {
		v, ok := value.Field(vars, t.RootName())
		if !ok {
			return value.Fields(vars)
		}
		named[t.RootName()] = v
	}
	return named
}

// ParseTemplate parses the text of a template. name is what errors call it.
func ParseTemplate(text []byte, name string) (hclsyntax.Expression, error) {
	// CheckNesting reads a configuration file, so the template is wrapped in a heredoc.
	heredoc := slices.Concat([]byte("x=<<\u0394END\n"), text, []byte("\n\u0394END\n"))
	if d := safehcl.CheckNesting(heredoc, name); d != nil {
		return nil, fmt.Errorf("%s: %s", name, d.Detail)
	}
	if err := checkLineEnds(text, name); err != nil {
		return nil, err
	}
	template, diags := hclsyntax.ParseTemplate(text, name, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	return template, nil
}

// checkLineEnds refuses a template that HCL would misread: it takes all that follows a lone CR
// for plain text. Rendering it would change settings that have been applied, and so run commands again.
func checkLineEnds(text []byte, name string) error {
	if bytes.Count(text, []byte("\r")) == bytes.Count(text, []byte("\r\n")) {
		return nil
	}
	tokens, _ := hclsyntax.LexTemplate(text, name, hcl.InitialPos) // the parser reports these faults
	escapes := strings.NewReplacer("$${", "", "%%{", "")
	for _, token := range tokens {
		literal := escapes.Replace(string(token.Bytes))
		hasDirective := strings.Contains(literal, "${") || strings.Contains(literal, "%{")
		if token.Type == hclsyntax.TokenStringLit && hasDirective {
			return fmt.Errorf("line %d of %s ends in a carriage return (CR) alone, so the rest would not be "+
				"filled in; save it with LF or CRLF line ends", token.Range.Start.Line, name)
		}
	}
	return nil
}
