package yamlnode

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func parse(t *testing.T, text string) *yaml.Node {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return document.Content[0]
}

func lastValue(mapping *yaml.Node) *yaml.Node { return mapping.Content[len(mapping.Content)-1] }

func wantError(t *testing.T, err error, line int, message string) {
	t.Helper()
	got, ok := errors.AsType[*Error](err)
	if !ok || got.Line != line || !strings.Contains(got.Message, message) {
		t.Errorf("got %v, want %q at line %d", err, message, line)
	}
}

func TestExpandReplacesAliases(t *testing.T) {
	root := parse(t, "a: &text !Ref x\nb: &list [*text, 1]\n*text : *list\n")
	if err := (&Resolver{MaxDepth: 9, MaxAliased: 9}).Expand(root); err != nil {
		t.Fatal(err)
	}
	got, err := yaml.Marshal(root)
	want := "a: &text !Ref x\nb: &list [!Ref x, 1]\n!Ref x: [!Ref x, 1]\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if list := lastValue(root); list.Line != 3 || list.Content[1].Line != 2 {
		t.Errorf("the alias is at line %d and its item at %d, want 3 and 2", list.Line, list.Content[1].Line)
	}
}

func TestExpandRefusesCycles(t *testing.T) {
	for _, cycle := range []string{"&a [*a]", "&a {k: *a}", "&a {<<: *a}", "&a {*a : 1}", "&a [&b [*a, *b]]"} {
		err := (&Resolver{MaxDepth: 200, MaxAliased: 1_000_000}).Expand(parse(t, "first: 1\nsecond: "+cycle))
		wantError(t, err, 2, "an anchor contains itself")
	}
}

func TestDepthCountsWhatAliasesAdd(t *testing.T) {
	const text = "a: &a [[1]]\nb: [*a]\n"
	if err := (&Resolver{MaxDepth: 4, MaxAliased: 9}).Expand(parse(t, text)); err != nil {
		t.Error(err)
	}
	wantError(t, (&Resolver{MaxDepth: 3, MaxAliased: 9}).Expand(parse(t, text)), 1, "nested more than 3 deep")
}

func TestOnlyAliasedValuesCountAgainstTheLimit(t *testing.T) {
	// The alias adds a mapping and its two values.
	const text = "plain: [1, 2, 3, 4, 5]\na: &a {x: 1, y: 2}\nb: *a\n"
	r := &Resolver{MaxDepth: 9, MaxAliased: 3}
	if err := r.Expand(parse(t, text)); err != nil {
		t.Error(err)
	}
	// The documents of a text share the limit.
	wantError(t, r.Expand(parse(t, text)), 3, "aliases expand to more than 3 values")
	wantError(t, (&Resolver{MaxDepth: 9, MaxAliased: 2}).Expand(parse(t, text)), 3, "more than 2 values")
}

func TestAliasesOfAliasesCountInFull(t *testing.T) {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	wantError(t, (&Resolver{MaxDepth: 200, MaxAliased: 1000}).Expand(parse(t, text)), 8, "more than 1000 values")
}

func TestEntriesComeInOrderOfPrecedence(t *testing.T) {
	const anchors = "a: &a {x: a, y: a}\nb: &b {x: b}\nc: &c {<<: *b, z: c}\nboth: &both [*a, *b]\n"
	isNull := func(n *yaml.Node) bool { return n.Tag == "!!null" }
	for _, c := range []struct {
		name, mapping string
		resolver      Resolver
		want          string
	}{
		{"no merge", "{z: 1, a: 2}", Resolver{}, "z=1 a=2"},
		{"own keys win wherever they stand", "{x: own, <<: *a, w: own}", Resolver{}, "x=a y=a x=own w=own"},
		{"the first of a list wins", "{<<: [*a, *b]}", Resolver{}, "x=b x=a y=a"},
		{"an alias of a list", "{<<: *both}", Resolver{}, "x=b x=a y=a"},
		{"a source that merges", "{<<: *c}", Resolver{}, "x=b z=c"},
		{"a source written in place", "{<<: {x: here}}", Resolver{}, "x=here"},
		{"the first << wins", "{<<: *a, <<: *b}", Resolver{}, "x=b x=a y=a"},
		{"the last << wins", "{<<: *a, <<: *b}", Resolver{LastMergeWins: true}, "x=a y=a x=b"},
		{"a list under the last <<", "{<<: [*a, *b]}", Resolver{LastMergeWins: true}, "x=b x=a y=a"},
		{"a quoted << is a key", `{"<<": 1}`, Resolver{}, "<<=1"},
		{"a source that is skipped", "{<<: [~, *b]}", Resolver{SkipSource: isNull}, "x=b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := c.resolver
			r.MaxDepth, r.MaxAliased = 9, 99
			root := parse(t, anchors+"last: "+c.mapping)
			if err := r.Expand(root); err != nil {
				t.Fatal(err)
			}
			entries, err := r.Entries(lastValue(root))
			var got []string
			for _, e := range entries {
				got = append(got, e.Key.Value+"="+e.Value.Value)
			}
			if err != nil || strings.Join(got, " ") != c.want {
				t.Errorf("got %v, %v, want %s", got, err, c.want)
			}
		})
	}
}

func TestEntriesSayWhereTheyAreWritten(t *testing.T) {
	root := parse(t, "own: 1\n<<: {merged: 2}\n")
	entries, err := new(Resolver).Entries(root)
	if err != nil || len(entries) != 2 || entries[0].Mapping != lastValue(root) || entries[1].Mapping != root {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestOnlyMappingsAreMerged(t *testing.T) {
	skipsNothing := &Resolver{SkipSource: func(*yaml.Node) bool { return false }}
	for _, source := range []string{"text", "~", "[{x: 1}, 2]", "[[{x: 1}]]", "{<<: 1}"} {
		for _, r := range []*Resolver{{}, skipsNothing} {
			_, err := r.Entries(parse(t, "a: 1\n<<: "+source))
			wantError(t, err, 2, "<< merges maps only")
		}
	}
}
