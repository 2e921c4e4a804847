package pytext

import (
	"math/big"
	"regexp"
	"strings"
	"sync"
)

// Directive is one conversion in the format of the % operator, such as %(name)-8s.
type Directive struct {
	Spec
	// Source is the directive as it is written.
	Source string
	// Key is what stands in its brackets, if it is Keyed.
	Key   string
	Keyed bool
}

var directivePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^%(\([^()]*\))?([-+ #0]*)(\d{0,9})(\.\d{0,9})?([a-zA-Z%])`)
})

// ParseDirective reads the directive that format starts with.
func ParseDirective(format string) (d Directive, ok bool) {
	g := directivePattern().FindStringSubmatch(format)
	if g == nil {
		return Directive{}, false
	}
	key, flags := g[1], g[2]
	d = Directive{Source: g[0], Spec: Spec{Width: count(g[3]), Precision: -1, Verb: g[5], align: ">"}}
	if key != "" {
		d.Key, d.Keyed = key[1:len(key)-1], true
	}
	if g[4] != "" {
		d.Precision = count(g[4][1:])
	}
	has := func(flag string) bool { return strings.Contains(flags, flag) }
	if has("-") {
		d.align = "<"
	}
	if d.verbIn("srac") {
		return d, true // text ignores the other flags
	}
	d.alternate = has("#")
	if has("0") && !has("-") {
		d.zero, d.align = true, ""
	}
	if has("+") {
		d.sign = "+"
	} else if has(" ") {
		d.sign = " "
	}
	return d, true
}

// TakesText reports whether the value must first go through str, repr or ascii,
// as the verb s, r or a says.
func (d Directive) TakesText() bool { return d.verbIn("sra") }

// Truncates reports whether a float must first be cut to an integer.
func (d Directive) Truncates() bool { return d.verbIn("diu") }

// Text formats the result of str, repr or ascii.
func (d Directive) Text(x string) (string, bool) {
	if d.TakesText() {
		d.Verb = "s"
	}
	return d.Spec.Text(x)
}

// Int formats an integer. Unlike a Spec, a Directive takes a precision for one.
func (d Directive) Int(x *big.Int) (string, bool) {
	if d.verbIn("diuoxX") {
		return d.integer(x), true
	}
	return d.Spec.Int(x)
}
