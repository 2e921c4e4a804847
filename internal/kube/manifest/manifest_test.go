package manifest

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const head = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"

func TestScalarsReadAsKubectlReadsThem(t *testing.T) {
	for written, want := range map[string]string{
		"123456789012345678901234567890": "123456789012345678901234567890", "0644": "420", "1_000": "1000", ".5": "0.5", "1e3": "1e3",
		"no": "false", "'no'": `"no"`, "!!str 1": `"1"`, "2024-01-01": `"2024-01-01"`, "~": "null", "{on: 1, 80: 2}": `{"80":2,"on":1}`,
		"[&a {k: 1, j: 1}, {k: 2, <<: *a}]": `[{"j":1,"k":1},{"j":1,"k":2}]`,
	} {
		objects, err := Parse("f", []byte(head+"v: "+written))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(objects[0].Fields["v"]); string(got) != want {
			t.Errorf("%s reads as %s, want %s", written, got, want)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	bomb := head + "a0: &a0 [x, x]\n"
	for c := 'a'; c < 'z'; c++ {
		bomb += strings.NewReplacer("P", string(c), "N", string(c+1)).Replace("N0: &N0 [*P0, *P0]\n")
	}
	for text, want := range map[string]string{
		head + head:                    `f:4: the key "apiVersion" is set twice`,
		head + "---\njust text":        "f:5: expected an object",
		head + "spec:\n\tx: 1":         "f:5: not valid YAML or JSON",
		head + "v: {{ .Values.x }}":    "f:4: a key must be text",
		head + "v: .inf":               "f:4: JSON has no such number",
		head + "v: {<<: text}":         "f:4: << merges maps only",
		head + "v: {<<: {a: 1, a: 2}}": `f:4: the key "a" is set twice`,
		head + "v: &v [*v]":            "contains itself",
		bomb:                           "aliases expand",
		"kind: List\nitems:\n- a: b":   `f:3: this object has no "kind"`,
		"{}\n\n{\"Kind\": \"Thing\"}":  `f:3: "Kind:" is miscapitalised`,
		strings.Replace(head, "name", "generateName", 1): "give it a metadata.name",
		strings.Replace(head, "a}", "../b}", 1):          "cannot be the metadata.name",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestTextSurvivesYAML(t *testing.T) {
	words := rapid.SampledFrom([]string{"no", "<<", "1e3", "0x1", "~", "\n", "\n---\n", " ", "\t", "#", ": ", "é", "\u0085", "a", "2024-01-01", "'", "\r"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(words, 0, 4).Draw(t, "words"), "")
		want := Fields{"apiVersion": "v1", "kind": "Thing", "metadata": Fields{"name": "a"}, "v": Fields{text: []any{text}}}
		written, _ := YAML(want, want)
		got, err := Parse("f", written)
		if err != nil || len(got) != 2 || !reflect.DeepEqual(got[0].Fields, want) {
			t.Fatalf("%q came back from\n%s\nas %v, %v", text, written, got, err)
		}
	})
}

func TestPaths(t *testing.T) {
	object := Fields{"a": Fields{"b.c": "found", "l": []any{Fields{"name": "x"}, Fields{"name": "y", "v": "found"}}}}
	for _, text := range []string{`a["b.c"]`, `.a['b.c']`, `a.b\.c`, "a.b.c", "a.l[1].v", "a.l.1.v", "a.l[name=y].v"} {
		path, err := ParsePath(text)
		if got, _ := path.Find(object); err != nil || got != "found" {
			t.Errorf("%s finds %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a..b", "a[", "{.a}", "a[*]"} {
		if _, err := ParsePath(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
