package config

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// MaxFileBytes is the size of the largest configuration file.
const MaxFileBytes = 10 << 20

// ReadSyntax reads and parses the file name, a path from root. The body is nil
// if the file could not be read.
func ReadSyntax(root, name string) (*hclsyntax.Body, []byte, hcl.Diagnostics) {
	src, err := textfile.ReadRaw(filepath.Join(root, name), MaxFileBytes)
	if err == nil {
		src, err = textfile.Clean(src)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, nil, hcl.Diagnostics{Errorf(hcl.Range{}, "File too large", "%s is over the limit of %d MB. Split it, or read its data with file().", name, MaxFileBytes>>20)}
	} else if err != nil {
		return nil, nil, hcl.Diagnostics{Errorf(hcl.Range{}, "Unreadable file", "%s: %v.", name, err)}
	}
	body, diags := ParseSyntax(src, name)
	return body, src, diags
}

// ParseSyntax parses clean text. The body is nil if it nests too deeply.
func ParseSyntax(src []byte, name string) (*hclsyntax.Body, hcl.Diagnostics) {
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
			if depth, opened = depth+1, opened+1; c == '{' && i > 0 && src[i-1] == '%' {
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
		case hclsyntax.TokenOParen, hclsyntax.TokenOBrack, hclsyntax.TokenOBrace, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenCParen, hclsyntax.TokenCBrack, hclsyntax.TokenCBrace, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
			hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenLessThan, hclsyntax.TokenGreaterThan:
			chain++
		case hclsyntax.TokenEqual, hclsyntax.TokenComma:
			chain = 0
		}
		if depth > value.MaxDepth {
			return Errorf(t.Range, "Nested too deeply", "Brackets, braces, blocks and template directives may nest %d deep. Move a part into a var.", value.MaxDepth)
		}
		if chain > maxChain {
			return Errorf(t.Range, "Nested too deeply", "An expression may chain %d operators. Move a part into a var.", maxChain)
		}
	}
	return nil
}
