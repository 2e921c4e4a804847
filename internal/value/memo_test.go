package value

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

// drawValue gives values that often differ only in a type, a mark or one leaf. Some are large.
func drawValue(random *rand.Rand, depth int) cty.Value {
	leaves := []cty.Value{
		cty.StringVal("1"), cty.StringVal(strings.Repeat("1", largeBytes)), cty.NumberIntVal(1), cty.NumberFloatVal(1e9),
		cty.True, cty.False, cty.NullVal(cty.String), cty.NullVal(cty.Number), cty.DynamicVal, cty.UnknownVal(cty.String),
		cty.UnknownVal(cty.String).RefineNotNull(), cty.ListValEmpty(cty.String), cty.ListValEmpty(cty.Bool),
		cty.EmptyObjectVal, cty.EmptyTupleVal,
		cty.UnknownValWithNestedMarks(cty.List(cty.String), cty.NewValueMarks(Sensitive).All()),
	}
	v := leaves[random.IntN(len(leaves))]
	if depth > 0 && random.IntN(4) > 0 {
		member := drawValue(random, depth-1)
		fields := map[string]cty.Value{}
		for i := range []int{1, 1, 2, 20}[random.IntN(4)] {
			fields[fmt.Sprint("k", i)] = member
		}
		list := cty.ObjectVal(fields).AsValueSlice()
		v = []cty.Value{
			cty.ObjectVal(fields), cty.MapVal(fields), cty.ListVal(list), cty.SetVal(list[:1]), cty.TupleVal(list),
			cty.TupleVal(append(list, v)),
		}[random.IntN(6)]
	}
	if random.IntN(6) == 0 {
		v = v.Mark([]Mark{Sensitive, Volatile}[random.IntN(2)])
	}
	return v
}

func TestASummarySaysWhatCtyDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		v := drawValue(random, 2)
		plain, _ := v.UnmarkDeep()
		parts := 0
		for range cty.DeepValues(plain) {
			parts++
		}
		for range 2 { // the second time, it is remembered
			agrees := Known(v) == plain.IsWhollyKnown() && Plain(v).RawEquals(plain) && Summarise(v).Values == parts
			if !agrees || Has(v, Sensitive) != v.HasMarkDeep(Sensitive) || Has(v, Volatile) != v.HasMarkDeep(Volatile) {
				t.Fatalf("%#v is summed up as %+v", v, Summarise(v))
			}
		}
	}
}

func TestOnlyValuesThatAreTheSameShareAKey(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	var memo Memo[cty.Value]
	hits := 0
	for range 3000 {
		v := drawValue(random, 2)
		earlier, ok := memo.Get(KeyOf("", v))
		if ok && !earlier.RawEquals(v) {
			t.Fatalf("%#v has the key of %#v", v, earlier)
		}
		if ok {
			hits++
		}
		memo.Put(KeyOf("", v), v)
		if _, ok := memo.Get(KeyOf("", v)); !ok {
			t.Fatalf("%#v has two keys", v)
		}
	}
	if hits < 100 {
		t.Errorf("only %d values came again", hits)
	}
}

func TestACacheKeepsWhatIsInUseAndForgetsTheRest(t *testing.T) {
	var c cache[int, bool]
	c.put(0, true, 1)
	for key := 1; key < 100; key++ {
		c.put(key, true, maxCacheWeight/4)
		if _, ok := c.get(0); !ok {
			t.Fatal("an entry that is in use was forgotten")
		}
	}
	if kept := len(c.recent) + len(c.older); kept > 10 {
		t.Errorf("the cache still has %d entries", kept)
	}
}
