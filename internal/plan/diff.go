package plan

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// Difference is one attribute's before and after, fit to be shown: sensitive
// and unknown parts are masked. A side on which it is absent or null is nil.
type Difference struct {
	Path   string          `json:"path"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Expression is how a setting is written whose value is not known yet.
	Expression string `json:"expression,omitempty"`
	// Format is "JSON" or "YAML" if both sides are strings that hold such a document. Within then
	// has the differences between the documents, and is empty if only their layout differs.
	Format string       `json:"format,omitempty"`
	Within []Difference `json:"within,omitempty"`
}

// Diff lists the attributes in which two values differ. What is sensitive on
// either side is masked on both.
func Diff(before, after cty.Value) []Difference {
	var d differ
	d.diff("", before, after)
	return d.found
}

// differ gathers the differences between two values.
type differ struct {
	// inDocument is true for the values of a JSON or YAML text, in which a null is a value like any other.
	inDocument bool
	found      []Difference
}

func (d *differ) absent(v cty.Value) bool { return v == cty.NilVal || v.IsNull() && !d.inDocument }

var plainKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\pL_][\pL\pN_-]*$`)
})

func absent(v cty.Value) bool { return v == cty.NilVal || v.IsNull() }

func (d *differ) diff(path string, before, after cty.Value) {
	masked := isMarkedSensitive(before) || isMarkedSensitive(after)
	both := func(is func(cty.Value) bool) bool {
		return !masked && (is(before) || d.absent(before)) && (is(after) || d.absent(after))
	}
	switch {
	case d.absent(before) == d.absent(after) && value.Known(after) && value.Same(value.Plain(before), value.Plain(after)):
	case both(value.IsMap) && (path == "" || len(value.Fields(before))+len(value.Fields(after)) > 0):
		was, is := value.Fields(before), value.Fields(after)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			d.diff(joinPath(path, key), was[key], is[key])
		}
	case both(value.IsList) && (!short(before) || !short(after)):
		d.diffLists(path, value.Elements(before), value.Elements(after))
	default:
		if masked || value.IsSensitive(after) && !value.IsSensitive(before) {
			before = maskWhole(before)
		}
		if masked || value.IsSensitive(before) && !value.IsSensitive(after) {
			after = maskWhole(after)
		}
		found := Difference{Path: path, Before: d.shown(before), After: d.shown(after)}
		if !absent(before) && !absent(after) {
			found.Format, found.Within = diffDocuments(before, after)
		}
		d.found = append(d.found, found)
	}
}

// diffLists passes over the common start and end, so that one inserted element
// does not show every later one as changed.
func (d *differ) diffLists(path string, was, is []cty.Value) {
	if d.inDocument {
		d.diffAligned(path, was, is)
		return
	}
	for len(was) != len(is) && endAlike(was, is) {
		was, is = was[:len(was)-1], is[:len(is)-1]
	}
	for i := range max(len(was), len(is)) {
		var before, after cty.Value
		if i < len(was) {
			before = was[i]
		}
		if i < len(is) {
			after = is[i]
		}
		d.diff(path+"["+strconv.Itoa(i)+"]", before, after)
	}
}

// short is true of a list that reads best on one line.
func short(list cty.Value) bool {
	return len(value.MaskedJSON(list)) <= 80 && !slices.ContainsFunc(value.Elements(list), value.IsMap)
}

func joinPath(path, key string) string {
	switch {
	case !plainKey().MatchString(key):
		return path + "[" + value.Quote(key) + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

func maskWhole(v cty.Value) cty.Value {
	if absent(v) {
		return v
	}
	return v.Mark(value.Sensitive)
}

func (d *differ) shown(v cty.Value) json.RawMessage {
	if d.absent(v) {
		return nil
	}
	return value.MaskedJSON(v)
}

func isMarkedSensitive(v cty.Value) bool { return v != cty.NilVal && v.HasMark(value.Sensitive) }

// endAlike reports whether two lists are known to have the same last element.
func endAlike(was, is []cty.Value) bool {
	if len(was) == 0 || len(is) == 0 {
		return false
	}
	last := is[len(is)-1]
	return value.Known(last) && value.Same(was[len(was)-1], last)
}
