package manifest

import (
	"reflect"
	"strings"
	"testing"
)

// FuzzParse requires that a refusal names the file, and that what is read is
// read alike once it has been written out.
func FuzzParse(f *testing.F) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	f.Add(head + "data: &d {a: 'on', b: 0o17, c: 1e3, d: ~, e: 2001-01-01}\nmore: {<<: *d, f: !!binary aGk=}\n---\n" + head + "text: |\n  a\n   b\n")
	f.Add(`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "A", "metadata": {"name": "b"}, "n": 12345678901234567890}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := Parse("the-file", []byte(text))
		if err != nil && !strings.Contains(err.Error(), "the-file") {
			t.Errorf("%q does not name the file", err)
		}
		for _, o := range objects {
			written, err := YAML(o.Fields)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("written", written); err != nil || len(again) != 1 || !Value(again[0].Fields).RawEquals(Value(o.Fields)) {
				t.Errorf("%#v is written as\n%s\nand read as %#v, %v", o.Fields, written, again, err)
			}
		}
	})
}

func FuzzParsePath(f *testing.F) {
	for _, text := range []string{"spec.clusterIP", `metadata.labels["a.b/c"]`, "spec.ports[0].port", "spec.containers[name=web].image"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := ParsePath(text)
		if err != nil {
			return
		}
		if again, err := ParsePath(path.String()); err != nil || !reflect.DeepEqual(again, path) {
			t.Errorf("%#v is printed as %s, and read as %#v, %v", path, path, again, err)
		}
	})
}
