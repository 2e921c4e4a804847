package plan

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/value"
)

func TestALargeOutputIsStoredOnceAndComesBackToEachReader(t *testing.T) {
	key, _ := secret.NewKey()
	hub, entries := addr.Parse("hub"), map[string]cty.Value{}
	for i := range 100 {
		entries[fmt.Sprint("s", i)] = cty.StringVal(Sum(fmt.Sprint(i)))
	}
	large := cty.MapVal(entries)
	entries["s1"], entries["s2"] = cty.UnknownVal(cty.String), entries["s2"].Mark(value.Sensitive)
	forms := []cty.Value{large, large.Mark(value.Sensitive), cty.ObjectVal(entries), cty.StringVal("small")}
	f := &File{Options: Options{Mode: Apply}}
	seenBy := func(i int) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{"nets": forms[i%len(forms)], "own": cty.StringVal(fmt.Sprint(i))})
	}
	for i := range 40 {
		seen := map[addr.Stack]value.Stored{hub: value.Store(seenBy(i))}
		f.Entries = append(f.Entries, Entry{Address: addr.Parse(fmt.Sprint("s", i)), Seen: seen})
	}

	if stored := f.withOutputsShared(); len(stored.Outputs) != 3 {
		t.Errorf("the file has %d large outputs, want 3", len(stored.Outputs))
	}
	data, err := f.Encode(key)
	if err != nil || !bytes.HasPrefix(data, []byte("corbel-plan 2 ")) {
		t.Fatalf("the file starts with %.20q, %v", data, err)
	}
	opened, err := DecodeFile(data, "p", &secret.Keyring{Text: key.Text()})
	if err != nil {
		t.Fatal(err)
	}
	for i := range f.Entries {
		for _, file := range []*File{f, opened} {
			if got := file.Entries[i].Seen[hub].Value; !got.RawEquals(seenBy(i)) {
				t.Fatalf("entry %d has seen %#v", i, got)
			}
		}
	}

	f.Entries = f.Entries[3:4]
	data, err = f.Encode(key)
	if err != nil || !bytes.HasPrefix(data, []byte("corbel-plan 1 ")) {
		t.Errorf("a file with no large output starts with %.20q, %v", data, err)
	}
}

func TestASharedOutputOfNoEntryIsRefused(t *testing.T) {
	for _, reader := range []int{-1, 0, 1} {
		stored := storedFile{File: File{Entries: []Entry{{}}}}
		stored.Outputs = []sharedOutput{{Name: "nets", Value: value.Store(cty.True), Readers: []int{reader}}}
		if stored.restoreOutputs() == nil {
			t.Errorf("the reader %d is accepted", reader)
		}
	}
}

// The file was written by the first corbel that had version 2. Never write it again: if this fails,
// users' saved plans would too.
func TestAReleasedPlanWithSharedOutputsStillOpens(t *testing.T) {
	key, errKey := os.ReadFile("testdata/released/2/test-key.txt")
	data, err := os.ReadFile("testdata/released/2/saved.plan")
	if err := errors.Join(errKey, err); err != nil {
		t.Fatal(err)
	}
	f, err := DecodeFile(data, "saved.plan", &secret.Keyring{Text: string(key)})
	if err != nil || len(f.Entries) != 3 {
		t.Fatalf("the plan opens as %+v, %v", f, err)
	}
	for _, e := range f.Entries[1:] {
		nets := value.Fields(e.Seen[addr.Parse("hub")].GetAttr("nets"))
		if len(nets) != 200 || !nets["n7"].RawEquals(cty.StringVal("10.0.7.0/24")) {
			t.Errorf("%s has seen %d nets, and n7 as %#v", e.Address, len(nets), nets["n7"])
		}
	}
}
