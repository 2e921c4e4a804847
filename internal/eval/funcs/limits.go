package funcs

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// The limits of one expression. A value that is used in several places counts in each.
const (
	// MaxValues is how many strings, numbers, lists and so on a result may be made of.
	MaxValues = 2_000_000
	// MaxTextBytes is how much text a result may hold. It has room for the largest file in base64.
	MaxTextBytes = 100 << 20
	// MaxSteps bounds the work. Each round of a loop takes a step for its condition, its key and
	// its value, and a call takes one for each value that it returns.
	MaxSteps = 10_000_000

	bytesPerStep     = 1 << 10
	stepsPerTemplate = 100
	// maxExponent bounds a number's power of two. Writing out a larger number takes very long.
	maxExponent = 1 << 16
)

// limitError says which limit was passed, and what to do, in whole sentences.
type limitError string

func (e limitError) Error() string { return string(e) }

var (
	errTooManyValues = limitError(fmt.Sprintf("This would make more than %d values, which is the limit "+
		"for an expression. Make it smaller, or pass on the path of a file instead of its content.", MaxValues))
	errTooMuchText = limitError(fmt.Sprintf("This would make more than %d MB of text, which is the limit "+
		"for an expression. Make it smaller, or pass on the path of a file instead of its content.", MaxTextBytes>>20))
	errTooManySteps = limitError(fmt.Sprintf("This takes more than %d steps, which is the limit for an expression. "+
		"Look for loops inside loops, and move what is the same in each round into a var.", MaxSteps))
	errHugeNumber = limitError("A number here would take more digits to write out than the limit of about 19000. " +
		"Write it as a string.")
	errTooDeep = limitError(fmt.Sprintf("This would make a value that nests more than %d deep, which is the limit. "+
		"Flatten it.", value.MaxDepth))
)

// Refusal returns the diagnostic for an error of Size.Check.
func Refusal(at hcl.Range, err error) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Expression too large", Detail: err.Error(), Subject: &at}
}

// Size is how much a value holds, when all that it shares is written out.
type Size struct {
	values, bytes int
	hugeNumber    bool
}

// SizeOf measures a value.
func SizeOf(v cty.Value) Size {
	summary := value.Summarise(v)
	size := Size{summary.Values, summary.Bytes, summary.Exponent > maxExponent}
	if size.Check() != nil {
		return measure(v)
	}
	return size
}

// measure stops at the first limit that a value passes, so that an error names that one.
func measure(v cty.Value) (s Size) {
	s.add(v)
	return s
}

// Plus returns the size of two values together.
func (s Size) Plus(other Size) Size {
	return Size{s.values + other.values, s.bytes + other.bytes, s.hugeNumber || other.hugeNumber}
}

// Check returns an error if the size passes a limit.
func (s Size) Check() error {
	switch {
	case s.values > MaxValues:
		return errTooManyValues
	case s.bytes > MaxTextBytes:
		return errTooMuchText
	case s.hugeNumber:
		return errHugeNumber
	}
	return nil
}

func (s *Size) add(v cty.Value) {
	s.values++
	if v == cty.NilVal || !v.IsKnown() || v.IsNull() {
		return
	}
	v, _ = v.Unmark()
	switch t := v.Type(); {
	case t == cty.String:
		s.bytes += len(v.AsString())
	case t == cty.Number:
		exponent := v.AsBigFloat().MantExp(nil)
		exponent = max(exponent, -exponent)
		s.hugeNumber = s.hugeNumber || exponent > maxExponent
		s.bytes += min(exponent, maxExponent) * 3 / 10
	case t.IsObjectType():
		for name := range t.AttributeTypes() {
			if s.Check() == nil {
				s.bytes += len(name)
				s.add(v.GetAttr(name))
			}
		}
	case v.CanIterateElements():
		for it := v.ElementIterator(); s.Check() == nil && it.Next(); {
			key, e := it.Element()
			if t.IsMapType() {
				s.bytes += len(key.AsString())
			}
			s.add(e)
		}
	}
}
