package jinja

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

// plain turns the subclasses of tuple and str into those.
func plain(v Value) Value {
	switch v := usable(v).(type) {
	case group:
		return tuple(items(v))
	case markup:
		return string(v)
	}
	return v
}

func equal(a, b Value) bool { return equalAt(a, b, 0) }

func equalAt(a, b Value, depth int) bool {
	if depth > maxDepth {
		refuse("comparing values that hold themselves")
	}
	same := func(x, y Value) bool { return equalAt(x, y, depth+1) }
	a, b = plain(a), plain(b)
	if x, ok := exact(a); ok {
		y, ok := exact(b)
		return ok && x.Cmp(y) == 0
	}
	_, leftView := a.(view)
	if _, rightView := b.(view); leftView && rightView {
		refuse("comparing a dict's keys, values or items without |list")
	} else if typeName(a) != typeName(b) {
		return false
	}
	switch x := a.(type) {
	case Undefined:
		return true
	case *List, tuple, numbers:
		return slices.EqualFunc(items(a), items(b), same)
	case *Dict:
		y := b.(*Dict)
		return len(x.keys) == len(y.keys) && !slices.ContainsFunc(x.keys, func(k Value) bool {
			v, ok := y.get(k)
			return !ok || !same(x.at(k), v)
		})
	case function, Extension:
		refuse("comparing functions")
	}
	return a == b
}

func order(a, b Value) int {
	a, b = plain(defined(a)), plain(defined(b))
	x, leftNumber := exact(a)
	if y, rightNumber := exact(b); leftNumber && rightNumber {
		return x.Cmp(y)
	}
	if typeName(a) == typeName(b) {
		switch a.(type) {
		case string:
			return cmp.Compare(text(a), text(b))
		case *List, tuple:
			return slices.CompareFunc(items(a), items(b), func(x, y Value) int {
				if equal(x, y) {
					return 0
				}
				return order(x, y)
			})
		}
	}
	fail("a %s and a %s cannot be put in order", typeName(a), typeName(b))
	return 0
}

func contains(whole, part Value) bool {
	if s, ok := asText(whole); ok {
		return strings.Contains(s, text(part))
	}
	if d, ok := whole.(*Dict); ok {
		_, found := d.get(part)
		return found
	}
	defer markConsumed(whole)
	return slices.ContainsFunc(items(whole), func(v Value) bool { return equal(v, part) })
}

func compare(op string, a, b Value) bool {
	switch op {
	case "==", "!=":
		return equal(a, b) == (op == "==")
	case "in", "not in":
		return contains(b, a) == (op == "in")
	}
	n := order(a, b)
	return n < 0 && op[0] == '<' || n > 0 && op[0] == '>' || n == 0 && len(op) == 2
}

func arithmetic(op string, a, b Value) Value {
	if op == "~" {
		return concatenate(str(a), str(b))
	}
	if format, ok := a.(string); ok && op == "%" {
		return percent(format, b)
	}
	x, leftInt := asInt(defined(a))
	y, rightInt := asInt(defined(b))
	_, leftNumber := exact(a)
	_, rightNumber := exact(b)
	switch {
	case leftNumber && rightNumber:
		if !truth(b) && (op == "/" || op == "//" || op == "%") {
			fail("division by zero")
		} else if leftInt && rightInt {
			return intArithmetic(op, x, y)
		}
		return floatArithmetic(op, float(a), float(b))
	case op == "*" && leftInt:
		return repeat(b, intArgument(a))
	case op == "*" && rightInt:
		return repeat(a, intArgument(b))
	case op == "+" && typeName(plain(a)) == typeName(plain(b)):
		if typeName(a) == "markup" || typeName(b) == "markup" {
			return markup(concatenate(string(escape(a)), string(escape(b))))
		}
		if s, ok := a.(string); ok {
			return concatenate(s, text(b))
		}
		if joined, ok := sameKind(a, func() []Value { return append(items(a), items(b)...) }); ok {
			return joined
		}
	}
	fail("%s cannot be used on a %s and a %s", op, typeName(a), typeName(b))
	return nil
}

func concatenate(a, b string) string {
	checkSize(len(a)+len(b), maxSize)
	return a + b
}

// sameKind returns members as a list or a tuple, if v is one.
func sameKind(v Value, members func() []Value) (Value, bool) {
	limited := func() []Value {
		all := members()
		checkSize(len(all), maxItems)
		return all
	}
	switch v.(type) {
	case *List:
		return &List{limited()}, true
	case tuple, group:
		return tuple(limited()), true
	}
	return nil, false
}

func repeatText(s string, n int) string {
	checkSize(len(s)*min(max(n, 0), maxSize+1), maxSize)
	return strings.Repeat(s, max(n, 0))
}

func repeat(v Value, n int) Value {
	if s, ok := v.(string); ok {
		return repeatText(s, n)
	}
	repeated, ok := sameKind(v, func() []Value {
		n = min(max(n, 0), maxItems+1)
		checkSize(len(items(v))*n, maxItems)
		return slices.Repeat(items(v), n)
	})
	if !ok {
		fail("a %s cannot be multiplied", typeName(v))
	}
	return repeated
}

func intArithmetic(op string, x, y *big.Int) Value {
	const maxBits = 1 << 13
	z := new(big.Int)
	switch op {
	case "+":
		return z.Add(x, y)
	case "-":
		return z.Sub(x, y)
	case "*":
		checkSize(x.BitLen()+y.BitLen(), maxBits)
		return z.Mul(x, y)
	case "/":
		f, _ := new(big.Rat).SetFrac(x, y).Float64()
		if x.Sign() == 0 {
			return math.Copysign(0, float64(y.Sign()))
		}
		return f
	case "**":
		// Jinja2 gives -2 ** n another meaning than -2 ** 2.
		if x.Sign() < 0 || y.Sign() < 0 {
			refuse("** on a negative number")
		}
		checkSize(max(x.BitLen()-1, 0)*intArgument(y), maxBits)
		return z.Exp(x, y, nil)
	}
	_, rest := z.QuoRem(x, y, new(big.Int))
	if rest.Sign() != 0 && rest.Sign() != y.Sign() {
		z.Sub(z, integer(1))
		rest.Add(rest, y)
	}
	if op == "%" {
		return rest
	}
	return z
}

func floatArithmetic(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		refuse("** on a float")
	}
	rest := math.Mod(x, y)
	whole := math.Round((x - rest) / y)
	if rest == 0 {
		rest = math.Copysign(0, y)
	} else if rest < 0 != (y < 0) {
		rest, whole = rest+y, whole-1
	}
	if op == "%" {
		return rest
	}
	if whole == 0 {
		return math.Copysign(0, x/y)
	}
	return whole
}

func negate(v Value) Value {
	if n, ok := asInt(v); ok {
		return new(big.Int).Neg(n)
	}
	return -float(v)
}

// index is v[key] in Python, if that exists.
func index(v, key Value) (Value, bool) {
	switch v := defined(v).(type) {
	case *Dict:
		if name := typeName(key); name == "list" || name == "dict" {
			return nil, false
		}
		return v.get(key)
	case markup:
		refuse("indexing the result of safe, escape or tojson")
	case string, *List, tuple, group, numbers:
		if _, ok := asInt(usable(key)); ok {
			all, _ := elements(v)
			if i := intArgument(key); i >= -len(all) && i < len(all) {
				return all[(i+len(all))%len(all)], true
			}
		}
	}
	return nil, false
}

// getItem is v[key] in a template: an item, or else an attribute.
func getItem(v, key Value) Value {
	if found, ok := index(v, key); ok {
		return usable(found)
	}
	if name, ok := asText(key); ok {
		if found, ok := attribute(v, name); ok {
			return found
		}
	}
	return undefined("the %s has no %s", typeName(v), repr(key, 0))
}

// getAttr is v.name in a template: an attribute, or else an item.
func getAttr(v Value, name string) Value {
	if found, ok := attribute(defined(v), name); ok {
		return found
	}
	return getItem(v, name)
}

func slice(v, from, to, by Value) Value {
	step := 1
	if by != nil {
		step = intArgument(by)
	}
	if step == 0 {
		fail("a slice's step cannot be zero")
	}
	pick := func() (picked []Value) {
		all := items(v)
		first, last := 0, len(all)
		if step < 0 {
			first, last = len(all)-1, -1
		}
		bound := func(b Value, otherwise int) int {
			if b == nil {
				return otherwise
			}
			i := intArgument(b)
			if i < 0 {
				i += len(all)
			}
			return min(max(i, min(first, last)), max(first, last))
		}
		for i, end := bound(from, first), bound(to, last); step > 0 && i < end || step < 0 && i > end; i += step {
			picked = append(picked, all[i])
		}
		return picked
	}
	if _, ok := defined(v).(string); ok {
		return strings.Join(mapped(pick(), text), "")
	}
	part, ok := sameKind(v, pick)
	if !ok {
		refuse("slicing a %s", typeName(v))
	}
	return part
}
