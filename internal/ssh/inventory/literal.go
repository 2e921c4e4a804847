package inventory

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// iniValue reads a value of an INI inventory, which is a Python literal if it
// can be one, and otherwise text.
func iniValue(text string) cty.Value {
	p := literalParser{rest: text}
	v, ok := p.value(0)
	if ok && strings.HasPrefix(strings.TrimSpace(p.rest), ",") {
		p.rest = text
		v, ok = p.collection("", 0)
	}
	if rest := strings.TrimSpace(p.rest); ok && (rest == "" || rest[0] == '#') {
		return v
	}
	return cty.StringVal(text)
}

type literalParser struct{ rest string }

var (
	pythonString = regexp.MustCompile(`^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)
	pythonWord   = regexp.MustCompile(`^[-+]?[\w.]+(?:[-+]\d+)?`)
	pythonInt    = regexp.MustCompile(`^[-+]?(?:0+|[1-9][\d_]*|0[xXoObB]\w+)$`)
	pythonFloat  = regexp.MustCompile(`^[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|\d+[eE][-+]?\d{1,3})$`)
)

func (p *literalParser) take(token string) bool {
	rest, ok := strings.CutPrefix(strings.TrimLeft(p.rest, " \t"), token)
	p.rest = rest
	return ok
}

func (p *literalParser) value(depth int) (cty.Value, bool) {
	for _, pair := range []string{"[]", "()", "{}"} {
		if depth < value.MaxDepth && p.take(pair[:1]) {
			return p.collection(pair[1:], depth+1)
		}
	}
	if quoted := pythonString.FindString(p.rest); quoted != "" {
		p.rest = p.rest[len(quoted):]
		return cty.StringVal(unescape(quoted[1 : len(quoted)-1])), true
	}
	word := pythonWord.FindString(p.rest)
	p.rest = p.rest[len(word):]
	switch {
	case word == "True" || word == "False":
		return cty.BoolVal(word == "True"), true
	case word == "None":
		return cty.NullVal(cty.DynamicPseudoType), true
	case pythonInt.MatchString(word):
		return integer(word)
	case pythonFloat.MatchString(word):
		v, err := cty.ParseNumberVal(word)
		return v, err == nil
	}
	return cty.NilVal, false
}

// integer reads digits with a base prefix and underscores, keeping every one.
func integer(text string) (cty.Value, bool) {
	n, ok := new(big.Int).SetString(text, 0)
	if !ok {
		return cty.NilVal, false
	}
	v, err := cty.ParseNumberVal(n.String())
	return v, err == nil
}

// collection reads a list, tuple or dict up to end, which is empty for a bare tuple.
func (p *literalParser) collection(end string, depth int) (cty.Value, bool) {
	var items []cty.Value
	fields, commas := Vars{}, 0
	for end == "" && strings.TrimSpace(p.rest) != "" || end != "" && !p.take(end) {
		if commas < len(items) {
			return cty.NilVal, false
		}
		item, ok := p.value(depth)
		if ok && end == "}" {
			key, isText := value.Text(item)
			ok = isText && p.take(":")
			if ok {
				fields[key], ok = p.value(depth)
			}
		}
		if !ok {
			return cty.NilVal, false
		}
		items = append(items, item)
		if p.take(",") {
			commas++
		}
	}
	switch {
	case end == "}":
		return cty.ObjectVal(fields), true
	case end == ")" && len(items) == 1 && commas == 0:
		return items[0], true
	}
	return cty.TupleVal(items), true
}

// unescape leaves an escape that means nothing as it is, as Python does.
func unescape(text string) string {
	var out strings.Builder
	for text != "" {
		var quote byte
		if len(text) > 1 && text[0] == '\\' {
			quote = text[1]
		}
		r, _, rest, err := strconv.UnquoteChar(text, quote)
		if err != nil {
			r, rest = rune(text[0]), text[1:]
		}
		out.WriteRune(r)
		text = rest
	}
	return out.String()
}
