package value

import (
	"math"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// A value is large, and worth remembering things about, from either of these sizes on.
const (
	largeValues = 64
	largeBytes  = largeValues * bytesPerValue
	// bytesPerValue is how much text takes about as much memory as one value.
	bytesPerValue = 64
)

// Summary is what going through all of a value tells.
type Summary struct {
	// Values counts the value and its parts, and Bytes their text, keys and digits. A part that is
	// used in several places counts in each. Both stop at math.MaxInt32.
	Values, Bytes int
	// Exponent is the largest power of two, positive or negative, in any number.
	Exponent int
	// Unknown and Marked are true if any part is so.
	Unknown, Marked bool
	marks           []Mark
}

var summaries cache[identity, Summary]

// Summarise goes through a value, but not through the large parts that it has seen lately.
func Summarise(v cty.Value) Summary {
	s, _ := summarise(v)
	return s
}

// IsLarge reports whether going through a value costs more than a look in a Memo.
func IsLarge(v cty.Value) bool {
	s := Summarise(v)
	return s.Values >= largeValues || s.Bytes >= largeBytes
}

// summarise also returns the weight of the parts that no remembered summary covers.
func summarise(v cty.Value) (s Summary, weight int) {
	if v == cty.NilVal {
		return Summary{Values: 1}, 1
	}
	v, marks := v.Unmark()
	s.Values, weight = 1, 1
	switch t := v.Type(); {
	case !v.IsKnown():
		s.Unknown = true
		_, inner := v.UnmarkDeep() // cty keeps the marks of parts that are not known yet
		s.addMarks(inner)
	case v.IsNull():
	case t == cty.String:
		s.Bytes = len(v.AsString())
		weight += s.Bytes / bytesPerValue
	case t == cty.Number:
		exponent := v.AsBigFloat().MantExp(nil)
		s.Exponent = max(exponent, -exponent)
		s.Bytes = s.Exponent * 3 / 10
	case v.CanIterateElements():
		s, weight = summariseMembers(v)
	}
	s.addMarks(marks)
	return s, weight
}

func summariseMembers(v cty.Value) (Summary, int) {
	id := identityOf(v)
	s, ok := summaries.get(id)
	if ok {
		return s, 1
	}
	s.Values = 1
	weight := 1
	add := func(key string, member cty.Value) {
		part, more := summarise(member)
		part.Bytes += len(key)
		s.add(part)
		weight += more
	}
	if v.Type().IsObjectType() {
		for name := range v.Type().AttributeTypes() { // cty's own iterator would sort them
			add(name, v.GetAttr(name))
		}
	} else {
		for it := v.ElementIterator(); it.Next(); {
			key, member := it.Element()
			if v.Type().IsMapType() {
				add(key.AsString(), member)
			} else {
				add("", member)
			}
		}
	}
	if weight < largeValues {
		return s, weight
	}
	summaries.put(id, s, weight)
	return s, 1
}

func (s *Summary) add(part Summary) {
	s.Values = min(s.Values+part.Values, math.MaxInt32)
	s.Bytes = min(s.Bytes+part.Bytes, math.MaxInt32)
	s.Exponent = max(s.Exponent, part.Exponent)
	s.Unknown = s.Unknown || part.Unknown
	s.Marked = s.Marked || part.Marked
	for _, mark := range part.marks {
		s.addMark(mark)
	}
}

func (s *Summary) addMarks(marks cty.ValueMarks) {
	for mark := range marks {
		s.Marked = true
		if mark, ok := mark.(Mark); ok {
			s.addMark(mark)
		}
	}
}

func (s *Summary) addMark(mark Mark) {
	if !slices.Contains(s.marks, mark) {
		s.marks = append(slices.Clip(s.marks), mark) // a remembered summary may share the slice
	}
}
