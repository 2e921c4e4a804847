package plan

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/value"
)

// FuzzFileContent changes what is inside the encryption, which FuzzDecodeFile
// cannot. A plan that is accepted can be compared, shown and saved again.
func FuzzFileContent(f *testing.F) {
	key, _ := secret.NewKey()
	keys := &secret.Keyring{Text: key.Text()}
	after := cty.ObjectVal(map[string]cty.Value{"a": cty.UnknownVal(cty.String), "b": cty.ListVal([]cty.Value{cty.Zero.Mark(value.Sensitive)})})
	seed, _ := json.Marshal(&File{Project: "p", Options: Options{Mode: Apply}, Entries: []Entry{{
		Address: addr.Parse("a/b:c"), Status: Changes,
		Plan: &Plan{Mode: Apply, Outputs: value.Store(after), Changes: []Change{{Address: "x", Action: Update, Before: value.Store(cty.EmptyObjectVal), After: value.Store(after)}}},
	}}})
	f.Add(seed)
	f.Add([]byte(`{"options": {"mode": "apply"}, "entries": [null], "stacks": [null]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = w.Write(content)
		_ = w.Close()
		sealed, _ := key.Encrypt(packed.Bytes())
		file, err := DecodeFile(append(fmt.Appendf(nil, "%s 1 %s\n", fileMagic, key.Recipient()), sealed...), "p", keys)
		if err != nil {
			return
		}
		for _, e := range file.Entries {
			if e.Plan != nil {
				e.Plan.Covers(e.Plan)
				for _, c := range e.Plan.Changes {
					Diff(c.Before.Value, c.After.Value)
				}
			}
		}
		if _, err := json.Marshal(file); err != nil {
			t.Error(err)
		}
	})
}
