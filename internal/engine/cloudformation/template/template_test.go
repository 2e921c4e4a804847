package template

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/lang/jinja/jinjatest"
	"github.com/corbel-iac/corbel/internal/value"
)

const options = `{"a": {"b": [1, 2.5, null, true]}, "big": 123456789012345678901234567890, "id": "012"}`

var files = map[string]string{
	"lib":    "{% macro m() %}{{ option('id') }}{{ _config.mode }}{{ options is defined }}{% endmacro %}",
	"one.sh": "#!/bin/sh\n## template: jinja\n\n  # gone\necho {{ é }} # stays\n",
	"two.sh": "#\nexit",
}

func source(text string) Source {
	given, _ := value.FromJSON([]byte(options))
	return Source{File: "main", Name: "vpc", Options: given, Load: func(name string) (string, string, error) {
		if name == "main" {
			return text, name, nil
		} else if text, ok := files[name]; ok {
			return text, name, nil
		}
		return "", "", fs.ErrNotExist
	}}
}

func expand(t *testing.T, text string) string {
	t.Helper()
	got, _, err := source(text).expand()
	if err != nil {
		t.Errorf("%s: %v", text, err)
	}
	return got
}

func TestPatternsAndYAMLAsInPython(t *testing.T) {
	t.Parallel()
	var cases []string
	for _, pattern := range []string{
		`a|b`, `x*`, `|b`, `(?P<n>a)(b)?(?P=n)?`, `(?<=a)\w+`, `^.`, `.$`, `.\Z`, `(?m)^`, `[]a-]+`, `[A-[]`, `[^\w-]`, `a{,2}`, `\d+(?!x)`, `(?i)É`, `\bb`, `(.)\1`, `\s*`, `(a)|b`, `\<\/`,
	} {
		for _, text := range []string{"aba\n", "é12x ]-[b", "aa\nbb</", ""} {
			v, p := value.Quote(text), value.Quote(pattern)
			cases = append(cases, fmt.Sprintf(`{{ %s|sub(%s, '<\\g<0>\\n\\.$1>') }}{{ %[1]s is match(%[2]s) }}{{ %[1]s is search(%[2]s, true) }}{{ %[1]s is regex(%[2]s, match_type='fullmatch') }}`, v, p))
		}
	}
	cases = append(cases, `{{ 'aB'|sub('(?P<x>a)(b)', '\\2\\g<x>\\1', ignorecase=true) }}`)
	for _, text := range []string{
		"{z: yes, a: [No, on, y, ~, '1', 010, 08, 0x1F, 1_000, 1:30, -0b11, 1.5, 1e3, 1.0e+3, .5, +1, 0o7, 123456789012345678901]}",
		"base: &b {x: 1, y: 2}\nmore: &m {x: 0, z: 3}\nall:\n  y: 9\n  <<: [*b, *m]\n1: !!str 2\n", "- |\n  a\n  b\n- >-\n  c\n  d\n-\n", "", "text",
	} {
		cases = append(cases, "{{ "+value.Quote(text)+"|inline_yaml }}")
	}
	for i, want := range jinjatest.Render(t, `
import re, yaml
def regex(value, pattern, ignorecase=False, match_type="search"):
    return bool(getattr(re, match_type)(pattern, value, re.I * ignorecase))
env.tests.update(regex=regex, search=regex, match=lambda v, p: regex(v, p, False, "match"))
env.filters.update(inline_yaml=yaml.safe_load, sub=lambda v, p, r, ignorecase=False: re.sub(p, r, v, flags=re.I * ignorecase))
`, nil, cases) {
		if got := expand(t, cases[i]); got != want.Text || want.Error != "" {
			t.Errorf("%s\n gives %q\nPython %q %s", cases[i], got, want.Text, want.Error)
		}
	}
}

func TestContextAndGlobals(t *testing.T) {
	for text, want := range map[string]string{
		"{{ options }}": "{'a': {'b': [1, 2.5, None, True]}, 'big': 123456789012345678901234567890, 'id': '012'}",
		"{{ mode }} {{ _config.metadata['Template.Name'] }} {{ metadata['CloudBender.Version'] }}":    "CloudBender vpc corbel",
		"{{ option('a.b.1') }} {{ option('a.b.2', 1) }} {{ option('a.x.y', 3) }} [{{ option('x') }}]": "2.5 None 3 []",
		"{% from 'lib' import m %}{{ m() }}":                                      "012CloudBenderFalse",
		"{{ include_raw(['one.sh', 'two.sh'], gz=false, remove_comments=true) }}": "#!/bin/sh\n## template: jinja\necho {{ é }} # stays\n#\nexit\n",
	} {
		if got := expand(t, text); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
	packed, _ := base64.StdEncoding.DecodeString(expand(t, "{{ include_raw(files=['one.sh', 'two.sh']) }}"))
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := io.ReadAll(r); string(text) != files["one.sh"]+files["two.sh"] || !r.ModTime.IsZero() {
		t.Errorf("include_raw packed %q at %v", text, r.ModTime)
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"\n{{ raise('no zones') }}":                          "main:2: no zones",
		`{{ 'a' is match('a*+') }}`:                          "*+ in a pattern is not supported",
		`{{ 'a'|sub('a', '\\3') }}`:                          "neither a group",
		"{{ '!Ref x'|inline_yaml }}":                         "does not read the tag !Ref",
		"{{ ('d: 2012-10-17'|inline_yaml).d }}":              "put it in quotes",
		"{% set x = 1 %}\nResources:\n  A: b\n  C: d: {{x}}": ">    3 |   C: d: 1",
		"Resources: &a [*a]":                                 "an anchor contains itself",
	} {
		if _, err := Render(source(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestTidyGoesByStructure(t *testing.T) {
	const resources = "# kept\nResources:\n  A:\n    Script: |\n      Outputs:\n\n\n      Transform: [CloudBender]\n    Parameters:\n"
	const conglomerate = "Parameters:\n    Conglomerate:\n      Type: String\n"
	const pipe = "vpcDoTId:\n%[1]s  Type: String\n%[1]s  Description: The output Id of vpc\n"
	for _, c := range []struct {
		text, want string
		piped      bool
	}{
		{text: "Transform: [CloudBender]\n" + conglomerate + "Conditions: {}\n" + resources + "Outputs:\n", want: resources},
		{text: "Transform:\n- CloudBender\n" + conglomerate + "    B: {}\nResources: {A: b}", want: "Parameters:\n    B: {}\nResources: {A: b}"},
		{text: conglomerate + "Resources: {A: !Sub '${Conglomerate}'}"},
		{text: "Transform: [CloudBender]\n" + conglomerate + "Resources: {A: {Iterate: 1}}"},
		{text: "Transform: [CloudBender, Other]\nResources: {A: !Ref b}", want: "Transform: [Other]\nResources: {A: !Ref b}"},
		{text: `{"Outputs": {}, "Resources": {"A": [1.10, "\ud83d\ude00\/"]}}`, want: "{\n  \"Resources\": {\n    \"A\": [\n      1.10,\n      \"😀/\"\n    ]\n  }\n}"},
		{text: "Resources: {A: !Ref vpcDoTId}"},
		{text: "Resources: {A: !Ref vpcDoTId}", piped: true, want: "Parameters:\n  " + fmt.Sprintf(pipe, "  ") + "Resources: {A: !Ref vpcDoTId}"},
		{text: conglomerate + "    B: {}\nResources: {A: {Ref: vpcDoTId}}", piped: true, want: "Parameters:\n    " + fmt.Sprintf(pipe, "    ") + "    B: {}\nResources: {A: {Ref: vpcDoTId}}"},
	} {
		src := source(c.text)
		src.Piped = c.piped
		if c.want == "" {
			c.want = c.text
		}
		if got, err := Render(src); err != nil || strings.TrimSuffix(got.Body, "\n") != strings.TrimSuffix(c.want, "\n") {
			t.Errorf("%q gives %+v, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestHashIsThatOfTheContent(t *testing.T) {
	got, err := Render(source("Resources: {A: x{{ metadata['Template.Hash'] }} }"))
	if want := fmt.Sprintf("Resources: {A: x%x }", md5.Sum([]byte("Resources: {A: x__HASH__ }"))); err != nil || got.Body != want {
		t.Errorf("got %+v, %v; want %s", got, err, want)
	}
}

func TestOutputsArePredictedOnlyWhenCertain(t *testing.T) {
	for text, want := range map[string]cty.Value{
		`!Join ["-", [a, !Ref P, !FindInMap [M, !Ref P, k]]]`: cty.StringVal("a-p-v"),
		`!Sub ["${x}${!y}${P}", {x: 1}]`:                      cty.StringVal("1${y}p"),
		`!If [Is, "yes", !Ref R]`:                             cty.StringVal("yes"),
		`!If [Unsure, a, b]`:                                  cty.DynamicVal,
		`!If [Circle, a, b]`:                                  cty.DynamicVal,
		`010`:                                                 cty.DynamicVal,
		`yes`:                                                 cty.DynamicVal,
		`"{{resolve:ssm:x}}"`:                                 cty.DynamicVal,
		`!ImportValue x`:                                      cty.DynamicVal,
		`!Sub "${R.Arn}"`:                                     cty.DynamicVal,
	} {
		parsed, err := Parse([]byte("Mappings: {M: {p: {k: v}}}\nConditions:\n  Unsure: !Equals [!Ref Q, a]\n  Circle: !Not [!Condition Circle]\n" +
			"  Is: !Or [!Condition Unsure, !Equals [!Ref P, p]]\nOutputs:\n  O:\n    Value: " + text))
		if err != nil {
			t.Fatal(err)
		}
		if got := parsed.Evaluate(map[string]string{"P": "p"}).Output("O"); !got.RawEquals(want) {
			t.Errorf("%s is predicted as %#v", text, got)
		}
	}
}

func TestMinifiedProgramsBehaveTheSame(t *testing.T) {
	t.Parallel()
	programs := []string{
		"# a comment\n\ndef f(a,   # first\n      b):\n    if a:\n\n        return '#' + \\\n            \"it's\"\n    else:  # no\n        return b\n\nprint(f(1, 2), f(0, r'\\''))",
		"def f():\n\t'''doc\n\n\t# text'''\n\treturn 1\n" + strings.Repeat("print(f.__doc__, 'é')  # again\n", 30),
		"d = {'#': 1}\n" + strings.Repeat("print(f'{d['#']}')  # again\n", 30),
	}
	var all, printed []string
	for _, program := range programs {
		all = append(all, program, minify(program))
		if len(minify(program)) >= len(program) {
			t.Errorf("%q is no smaller", minify(program))
		}
	}
	jinjatest.Python(t, `
import contextlib, io, json, sys
printed = []
for program in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        exec(program, {})
    printed.append(out.getvalue())
json.dump(printed, sys.stdout)`, all, &printed)
	for i := 0; i < len(all); i += 2 {
		if printed[i] != printed[i+1] || printed[i] == "" {
			t.Errorf("%q prints %q, not %q", all[i+1], printed[i+1], printed[i])
		}
	}
}
