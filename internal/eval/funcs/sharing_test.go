package funcs

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/value"
)

// grammar has the forms of a map, a list, a key and any value. A capital in angle brackets is drawn again.
// The first two forms of each end the drawing.
var grammar = map[string][]string{
	"<M>": {
		"maps.<V>", "maps.<V>", "merge(<M>, <M>)", "merge(<M>, { extra = <K> })", "merge([<M>, <M>]...)",
		"merge(<M>, [<M>]...)", "try(<M>, {})", "try(missing, <M>)", "(<C> ? <M> : <M>)", "(<C> ? <M> : {})",
		"(<C> ? <M> : null)", "{ for k, v in <M> : k => v }", "{ for k, v in <M> : k => <K> }",
		"{ for k, v in <M> : k => v if k == <K> }", "{ for k, v in <M> : k => v if <K> == v.name }",
		"{ for k, v in <M> : k => v if k != <K> }", "{ for v in <L> : <K> => v... }", "one([<M>])",
		"coalesce(<M>, <M>)", "nonsensitive(<M>)", "lookup({ all = <M> }, \"all\", <M>)", "jsondecode(jsonencode(<M>))",
		`jsondecode(file("table.json"))`, `jsondecode(templatefile("table.json", { n = <K> }))`,
	},
	"<L>": {
		"lists.<V>", "texts.<V>", "keys(<M>)", "values(<M>)", "toset(<L>)", "tolist(<L>)", "concat(<L>, <L>)",
		"<L>[*].name", "<L>[*].zones[*]", "<L>[*]", "[for v in <L> : v if v.name == <K>]",
		"[for v in <L> : v if v == <K>]",
		"[for i, v in <L> : i if v == <K>]", "[for v in <L> : length(v)]", "[for v in <L> : [v, <K>]]",
		"[for k, v in <M> : upper(k)]", "[for k, v in <M> : lower(k)]", "flatten([<L>, <L>])", "try(<L>, [])",
	},
	"<K>": {"key", `"s3"`, `"absent"`, `lower("S4")`, "secretKey", "unknownKey", "null", "7", `"${key}"`},
	"<C>": {
		"true", "false", "unknownKey == key", "secretKey == key", "<M> == <M>", "<M> != null", "<L> != <L>",
		"can(<A>)", "contains(<L>, <K>)", "missing", "null",
	},
	"<A>": {
		"<M>", "<L>", "<C>", "<M>[<K>]", "lookup(<M>, <K>)", "lookup(<M>, <K>, null)", "lookup(<M>, <K>, <L>)",
		"lookup(<L>, <K>)",
		`merge(<M>, { s1 = <K>, own = key })[<K>]`, `lookup(merge({ s3 = 1, s4 = <K> }, <M>, { s5 = 2 }), <K>)`,
		`merge(maps.plain, { "${key}" = <K> })[<K>]`, "sensitive(<M>)[<K>]", "sensitive(<L>)",
		"lookup(<M>)", "length(<M>)", "length(<L>, <M>)", "element(<L>, <N>)", "element(<M>, <N>)",
		"index(<L>, <K>)", "contains(<L>, <K>)", "contains(<M>, <K>)", "one(<L>)", "try(<A>, <A>)", "try([<A>]...)",
		"[for key in [<K>, <K>] : <A>]", `templatestring("$${all[key].name}", { all = <M>, key = <K> })`,
		`templatestring("$${s3.name}", <M>)`, `templatestring("$${s3x}", <M>)`,
		`templatestring("%%{ for v in all }$${v}%%{ endfor }", { all = <L> })`,
	},
	"<N>": {"3", "100", "-1", "1.5", "1e30", "length(secretKey)", "length(unknownKey)", `"2"`, "null"},
	"<V>": {"plain", "plain", "plain", "typed", "secret", "partSecret", "partUnknown", "unknown"},
}

var seeds = flag.Int("seeds", 400, "how many random expressions to compare")

var symbol = regexp.MustCompile(`<[A-Z]>`)

func draw(random *rand.Rand, form string, depth int) string {
	return symbol.ReplaceAllStringFunc(form, func(name string) string {
		forms := grammar[name]
		if depth <= 0 && name != "<V>" && name != "<N>" && name != "<K>" {
			forms = forms[:2]
		}
		return draw(random, forms[random.IntN(len(forms))], depth-1)
	})
}

// variants returns a large collection in each of the forms that <V> names.
func variants(members map[string]cty.Value, isList bool) cty.Value {
	collect := func(change func(cty.Value) cty.Value, typed bool) cty.Value {
		all := maps.Clone(members)
		all["s5"] = change(all["s5"])
		list := cty.ObjectVal(all).AsValueSlice()
		switch {
		case isList && typed:
			return cty.ListVal(list)
		case isList:
			return cty.TupleVal(list)
		case typed:
			return cty.MapVal(all)
		}
		return cty.ObjectVal(all)
	}
	same := func(v cty.Value) cty.Value { return v }
	plain := collect(same, false)
	return cty.ObjectVal(map[string]cty.Value{
		"plain":       plain,
		"typed":       collect(same, true),
		"secret":      plain.Mark(value.Sensitive),
		"partSecret":  collect(func(v cty.Value) cty.Value { return v.Mark(value.Sensitive) }, false),
		"partUnknown": collect(func(v cty.Value) cty.Value { return cty.UnknownVal(v.Type()) }, false),
		"unknown":     cty.UnknownVal(plain.Type()),
	})
}

// writeSettled writes a file, and waits until it is old enough for its content to be shared.
func writeSettled(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the file to settle", func() bool {
		version, _ := versionOf(path)
		return version != ""
	})
}

func contextIn(dir string) *hcl.EvalContext {
	ctx := &hcl.EvalContext{Functions: maps.Clone(Pure())}
	maps.Copy(ctx.Functions, Files{Root: dir, Dir: dir, Outer: ctx}.Table())
	anything := Anything("value")
	anything.AllowMarked, anything.AllowUnknown = true, true
	ctx.Functions["sensitive"] = Define(cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		return args[0].Mark(value.Sensitive), nil
	}, anything)
	return ctx
}

func mustParse(t *testing.T, text string) hclsyntax.Expression {
	t.Helper()
	e, diags := hclsyntax.ParseExpression([]byte(text), "test.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(text, diags)
	}
	return e
}

// describe gives errors in full, but for the names that HCL suggests: it picks those at random.
func describe(diags hcl.Diagnostics) (texts []string) {
	for _, d := range diags {
		text, _, _ := strings.Cut(d.Error(), "Did you mean")
		texts = append(texts, text)
	}
	return texts
}

func TestSharingChangesNoValueErrorOrCount(t *testing.T) {
	entries, texts := map[string]cty.Value{}, map[string]cty.Value{}
	for i := range 64 {
		name := fmt.Sprint("s", i)
		texts[name] = cty.StringVal(fmt.Sprint("s", i%50))
		if i < 16 {
			entries[name] = cty.ObjectVal(map[string]cty.Value{
				"name": cty.StringVal(fmt.Sprint("s", i%12)), "zones": value.Strings([]string{name}),
			})
		}
	}
	dir := t.TempDir()
	table := strings.Replace(string(value.Canonical(cty.ObjectVal(entries))), `["s3"]`, `["${n}"]`, 1)
	writeSettled(t, filepath.Join(dir, "table.json"), table+strings.Repeat(" ", minSharedFileBytes))
	ctx := contextIn(dir)
	ctx.Variables = map[string]cty.Value{
		"maps": variants(entries, false), "lists": variants(entries, true), "texts": variants(texts, true),
		"secretKey": cty.StringVal("s2").Mark(value.Sensitive), "unknownKey": cty.UnknownVal(cty.String),
	}

	failed, runs := 0, 0
	for seed := range uint64(*seeds) {
		text := draw(rand.New(rand.NewPCG(seed, 0)), "<A>", 2+int(seed%2))
		e := mustParse(t, text)
		// The same key comes again, so that it meets what was remembered.
		for _, key := range []string{"s1", "s5", "s1"} {
			ctx.Variables["key"] = cty.StringVal(key)
			plain, shared := &evaluation{sharesNothing: true}, &evaluation{}
			want, wantDiags := plain.run(e, ctx)
			got, gotDiags := shared.run(e, ctx)
			if !got.RawEquals(want) || !slices.Equal(describe(gotDiags), describe(wantDiags)) {
				t.Fatalf("seed %d, key %s: %s is\n%#v %v, want\n%#v %v", seed, key, text, got, gotDiags, want, wantDiags)
			}
			if shared.steps != plain.steps {
				t.Fatalf("seed %d, key %s: %s takes %d steps, want %d", seed, key, text, shared.steps, plain.steps)
			}
			runs++
			failed += min(1, len(wantDiags))
		}
	}
	if failed < runs/10 || failed > runs*2/3 {
		t.Errorf("%d of %d evaluations failed, so values or errors are hardly compared", failed, runs)
	}
}

func TestASharedFileIsReadAgainOnceItChanges(t *testing.T) {
	dir := t.TempDir()
	ctx, padding := contextIn(dir), strings.Repeat(" ", minSharedFileBytes)
	e := mustParse(t, `[
		trimspace(file("a")), trimspace(base64decode(filebase64("a"))), filemd5("a") == md5(file("a")),
		trimspace(templatefile("a", {})), trimspace(templatefile("outer", {})),
	]`)
	writeSettled(t, filepath.Join(dir, "outer"), `${file("a")}`+padding)
	hashes := map[string]bool{}
	for _, text := range []string{"one", "two"} {
		writeSettled(t, filepath.Join(dir, "a"), text+padding)
		for range 2 {
			got, diags := Evaluate(e, ctx)
			want := fmt.Sprintf(`[%q,%[1]q,true,%[1]q,%[1]q]`, text)
			if string(value.Canonical(got)) != want {
				t.Errorf("the file reads as %s %v, want %s", value.Canonical(got), diags, want)
			}
			hashes[HashFile(filepath.Join(dir, "a"))] = true
		}
	}
	if len(hashes) != 2 {
		t.Errorf("two contents have %d hashes", len(hashes))
	}
}
