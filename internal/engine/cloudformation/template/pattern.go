package template

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/corbel-iac/corbel/internal/lang/jinja"
)

// pattern is a regular expression in Python's dialect.
type pattern struct {
	*regexp2.Regexp
	// groups has the number of each named group.
	groups map[string]int
}

type dialectPatterns struct{ token, unsupported, replacement *regexp.Regexp }

var dialect = sync.OnceValue(func() dialectPatterns {
	return dialectPatterns{
		token:       regexp.MustCompile(`(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<\w+>|\(\?P=\w+\)|\(\?<?[=!]|\(\?[:>]|\(\?[ims]*-?[ims]+[:)]|\(\?.|\(|\{,\d*\}|[*+?}]\+`),
		unsupported: regexp.MustCompile(`^(?:\\[ceghijklmopqyzCEFGHIJKLMNOPQRTUVXY]|[*+?}]\+|\(\?[^:>=!]|\[.*(?:\\[pPNU]|\[:|\\[dswDSW]-[^\]]).*)$`),
		replacement: regexp.MustCompile(`(?s)\\(?:g<\w+>|[0-7]{3}|\d\d?|.?)`),
	}
})

// compile rewrites a pattern for regexp2, whose dialect is .NET's.
func compile(source string, ignoreCase bool, before, after string) (*pattern, error) {
	p := &pattern{groups: map[string]int{}}
	count := 0
	var err error
	rewritten := dialect().token.ReplaceAllStringFunc(source, func(token string) string {
		switch {
		case dialect().unsupported.MatchString(token):
			err = fmt.Errorf("%s in a pattern is not supported: corbel could not match it exactly as Python does", token)
		case token == "(":
			count++
		case strings.HasPrefix(token, "(?P<"):
			count++
			p.groups[token[4:len(token)-1]] = count
			return "("
		case strings.HasPrefix(token, "(?P="):
			return fmt.Sprintf(`\k<%d>`, p.groups[token[4:len(token)-1]])
		case token == `\Z`:
			return `\z`
		case token == `\<` || token == `\'` || token == `\_`:
			return token[1:]
		case token[0] == '{':
			return "{0" + token[1:]
		case token[0] == '[':
			// .NET reads -[ in a class as a subtraction.
			return strings.NewReplacer(`\\`, `\\`, "-[", `-\[`, `\_`, "_").Replace(token)
		}
		return token
	})
	if err != nil {
		return nil, err
	}
	if ignoreCase {
		before = "(?i)" + before
	}
	p.Regexp, err = regexp2.Compile(before + "(?:" + rewritten + ")" + after)
	if err != nil {
		return nil, fmt.Errorf("the pattern %q is invalid: %w", source, err)
	}
	p.MatchTimeout = 10 * time.Second
	return p, nil
}

func matchesBy(how string) jinja.Extension {
	return jinja.Extension{
		Params:   "value pattern ignorecase",
		Defaults: []jinja.Value{"", false},
		Call: func(v []jinja.Value) (jinja.Value, error) {
			return matches(append(v, how))
		},
	}
}

func matches(v []jinja.Value) (jinja.Value, error) {
	anchors, ok := map[string][2]string{"search": {}, "match": {`\A`}, "fullmatch": {`\A`, `\z`}}[jinja.Text(v[3])]
	if !ok {
		return nil, fmt.Errorf("match_type must be search, match or fullmatch, not %q", v[3])
	}
	p, err := compile(jinja.Text(v[1]), jinja.Truth(v[2]), anchors[0], anchors[1])
	if err != nil {
		return nil, err
	}
	return p.MatchString(jinja.Text(v[0]))
}

// substitute is re.sub.
func substitute(v []jinja.Value) (jinja.Value, error) {
	text := []rune(jinja.Text(v[0]))
	source := jinja.Text(v[1])
	ignoreCase := jinja.Truth(v[3])
	p, err := compile(source, ignoreCase, "", "")
	if err != nil {
		return nil, err
	}
	// After an empty match, Python looks for a longer one at the same place.
	onward, err := compile(source, ignoreCase, "", `(?!\G)`)
	var b strings.Builder
	for at, next := 0, p; err == nil; {
		var m *regexp2.Match
		m, err = next.FindRunesMatchStartingAt(text, at)
		if m == nil {
			return b.String() + string(text[at:]), err
		}
		var replacement string
		replacement, err = p.expand(jinja.Text(v[2]), m)
		b.WriteString(string(text[at:m.RuneIndex]) + replacement)
		at, next = m.RuneIndex+m.RuneLength, p
		if m.RuneLength == 0 {
			next = onward
		}
	}
	return nil, err
}

func (p *pattern) expand(replacement string, m *regexp2.Match) (text string, err error) {
	text = dialect().replacement.ReplaceAllStringFunc(replacement, func(escape string) string {
		name := strings.TrimSuffix(strings.TrimPrefix(escape[1:], "g<"), ">")
		number, named := p.groups[name]
		if n, notNumber := strconv.Atoi(name); notNumber == nil {
			number, named = n, true
		} else if !strings.HasPrefix(escape, `\g<`) {
			named = false
		}
		switch simple := strings.Index(`abfnrtv\`, escape[1:]); {
		case len(escape) == 2 && simple >= 0:
			return "\a\b\f\n\r\t\v\\"[simple : simple+1]
		case len(escape) > 1 && escape[1] != 'g' && named && (escape[1] == '0' || len(escape) == 4):
			err = fmt.Errorf("the octal escape %s in a replacement is not supported", escape)
		case named && number < m.GroupCount():
			return m.GroupByNumber(number).String()
		case named || len(escape) == 1 || escape[1]|0x20 >= 'a' && escape[1]|0x20 <= 'z':
			err = fmt.Errorf("%s in the replacement is neither a group of the pattern nor an escape", escape)
		}
		return escape
	})
	return text, err
}
