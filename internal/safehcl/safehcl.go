// Package safehcl parses HCL from any source without overflowing the stack of its
// recursive parser. It knows nothing of what the blocks and attributes mean.
package safehcl

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/value"
)

// Parse parses clean text. The body is nil if it nests too deeply.
func Parse(src []byte, name string) (*hclsyntax.Body, hcl.Diagnostics) {
	if d := CheckNesting(src, name); d != nil {
		return nil, hcl.Diagnostics{d}
	}
	// A heredoc that ends the file needs its line end.
	if len(src) > 0 && src[len(src)-1] != '\n' {
		src = append(src[:len(src):len(src)], '\n')
	}
	f, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return f.Body.(*hclsyntax.Body), diags
}

// maxChain bounds the operators in one expression: each is a level of the tree.
const maxChain = 50 * value.MaxDepth

// CheckNesting refuses text that would overflow the recursive parser. Lexing is
// exact but costly, so it is done only once a count of bytes gives cause, and at
// first only that far.
func CheckNesting(src []byte, name string) *hcl.Diagnostic {
	// A closing bracket in a string or a comment hides depth from the count, but
	// the parser can bear as many levels as this.
	const maxUncounted = 25 * value.MaxDepth
	depth, opened, directives, operators := 0, 0, 0, 0
	for i, c := range src {
		switch c {
		case '(', '[', '{':
			depth++
			opened++
			if c == '{' && i > 0 && src[i-1] == '%' {
				directives++
			}
		case ')', ']', '}':
			depth = max(0, depth-1)
		case '!', '-', '+', '*', '/', '%', '?', '&', '|', '<', '>':
			operators++
		}
		if max(depth, directives) > value.MaxDepth || opened > maxUncounted || operators > 2*maxChain+2 {
			for end := i + 1; end < len(src); end *= 8 {
				if d := lexNesting(src[:end], name); d != nil {
					return d
				}
			}
			return lexNesting(src, name)
		}
	}
	return nil
}

var directiveDepth = map[string]int{"if": 1, "for": 1, "endif": -1, "endfor": -1}

func lexNesting(src []byte, name string) *hcl.Diagnostic {
	tokens, _ := hclsyntax.LexConfig(src, name, hcl.InitialPos) // the parser reports these faults
	depth, chain := 0, 0
	for i, t := range tokens {
		switch t.Type {
		case hclsyntax.TokenIdent:
			if i > 0 && tokens[i-1].Type == hclsyntax.TokenTemplateControl {
				depth = max(0, depth+directiveDepth[string(t.Bytes)])
			}
		case hclsyntax.TokenOParen, hclsyntax.TokenOBrack, hclsyntax.TokenOBrace,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenCParen, hclsyntax.TokenCBrack, hclsyntax.TokenCBrace, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar,
			hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenQuestion,
			hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenLessThan, hclsyntax.TokenGreaterThan:
			chain++
		case hclsyntax.TokenEqual, hclsyntax.TokenComma:
			chain = 0
		}
		if depth > value.MaxDepth {
			return tooDeep(t.Range, "Brackets, braces, blocks and template directives may nest %d deep. Move a part into a var.", value.MaxDepth)
		}
		if chain > maxChain {
			return tooDeep(t.Range, "An expression may chain %d operators. Move a part into a var.", maxChain)
		}
	}
	return nil
}

func tooDeep(at hcl.Range, detail string, limit int) *hcl.Diagnostic {
	d := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Nested too deeply", Detail: fmt.Sprintf(detail, limit)}
	if at.Filename != "" {
		d.Subject = &at
	}
	return d
}
