package plan

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/value"
)

func parse(text string) cty.Value {
	v, _ := value.FromJSON([]byte(text))
	return value.Map(v, func(leaf cty.Value) cty.Value {
		if s, _ := value.Text(leaf); s == "?" {
			return cty.DynamicVal
		} else if strings.HasPrefix(s, "!") {
			return leaf.Mark(value.Sensitive)
		}
		return leaf
	})
}

func TestDiff(t *testing.T) {
	got := ""
	for _, d := range Diff(
		parse(`{"same": "!a", "gone": 1, "a.b": {"n": 1}, "key": "old", "list": ["old"], "rules": [{"p": 1}, {"p": 3}]}`),
		parse(`{"same": "!a", "id": "?", "a.b": {"n": 2}, "key": "!new", "list": ["!new"], "rules": [{"p": 1}, {"p": 2}, {"p": 3}]}`),
	) {
		got += fmt.Sprintf("%s %s %s\n", d.Path, d.Before, d.After)
	}
	want := `["a.b"].n 1 2
gone 1 
id  "(known after apply)"
key "(sensitive)" "(sensitive)"
list "(sensitive)" ["(sensitive)"]
rules[1].p  2
`
	if got != want {
		t.Error(got)
	}
}

func TestCoversAndSafe(t *testing.T) {
	of := func(action Action, after string) *Plan {
		return &Plan{Changes: []Change{{Address: "r", Action: action, After: value.Store(parse(after))}}}
	}
	approved := of(Update, `{"id": "?", "size": 1}`)
	if !approved.Covers(of(Update, `{"id": "x", "size": 1}`)) || approved.Covers(of(Update, `{"id": "x", "size": 2}`)) || approved.Covers(of(Replace, `{"size": 1}`)) {
		t.Error("Covers is wrong")
	}
	rerun := of(Run, "null")
	rerun.Exists = true
	if !of(Run, "null").Safe() || rerun.Safe() || of(Delete, "null").Safe() || of(Import, "null").Safe() {
		t.Error("Safe is wrong")
	}
}

func FuzzDecodeFile(f *testing.F) {
	key, _ := secret.NewKey()
	keys := &secret.Keyring{Text: key.Text()}
	good, err := (&File{Project: "p", Options: Options{Mode: Apply}}).Encode(key)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Add(good[:len(good)-1])
	f.Add(bytes.Replace(good, []byte("plan 1"), []byte("plan 3"), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := DecodeFile(data, "p", keys)
		if bytes.Equal(data, good) && err != nil || err == nil && (file.Project != "p" || !bytes.HasSuffix(data, good[len(good)-50:]) || bytes.HasPrefix(data, []byte("corbel-plan 3"))) {
			t.Errorf("got %v, %v", file, err)
		}
	})
}

func TestNoOutputsAreNoDifference(t *testing.T) {
	if got := Diff(cty.NilVal, cty.EmptyObjectVal); got != nil {
		t.Errorf("a new stack with no outputs shows %s", got)
	}
}

func TestHiddenActionsAreNeitherSafeNorCovered(t *testing.T) {
	seen := &Plan{Changes: []Change{{Address: "Child", Action: Update}}}
	hiding := &Plan{Changes: seen.Changes, Unseen: []Change{{Address: "the changes in Child", Unseen: true}}}
	making := &Plan{Unseen: []Change{{Address: "the resources in Child", Action: Create, Unseen: true}}}
	if hiding.Safe() || !making.Safe() {
		t.Error("only what is known to be a creation is safe")
	}
	if seen.Covers(hiding) || !hiding.Covers(hiding) {
		t.Error("hidden actions are covered only by a plan that had them too")
	}
}
