package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// Format returns a file's clean text in the standard layout.
func Format(src []byte) []byte {
	out := hclwrite.Format(src)
	if len(out) > 0 && out[len(out)-1] != '\n' {
		out = append(out, '\n')
	}
	return out
}

// Rewrite replaces a file's text atomically, keeping its mode, its byte order
// mark and its line ends. name is from the root.
func (p *Project) Rewrite(name string, text []byte) error {
	abs := filepath.Join(p.Root, name)
	mode := fs.FileMode(0o644)
	old, err := os.ReadFile(abs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info, err := os.Stat(abs); err == nil {
		mode = info.Mode().Perm()
	}
	if bytes.Contains(old, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if bom := []byte("\xef\xbb\xbf"); bytes.HasPrefix(old, bom) {
		text = append(bom, text...)
	}
	return textfile.WriteAtomic(abs, text, mode)
}

// SetExpression writes an expression at a path in a stack's block, such as
// inputs, db, password, and changes no other byte. A stack that comes from a
// file that other folders may include gets an overriding block in its own
// folder. It returns the name of the file written.
func (p *Project) SetExpression(s *Stack, schema *engine.Body, keys []string, expression string) (string, error) {
	name := s.Range.Filename
	if ParentDir(name) != s.Address.Folder || !IsConfigName(path.Base(name)) {
		name = path.Join(s.Address.Folder, FileName)
	}
	src := p.Sources[name]
	if len(src) > 0 && src[len(src)-1] != '\n' {
		src = append(slices.Clip(src), '\n')
	}
	broken := fmt.Errorf("%s cannot be edited without breaking it; set the value by hand, with `corbel secret encrypt`", name)
	// Each round adds one missing block, until the value itself is in place.
	for done := false; !done; {
		body, diags := ParseSyntax(src, name)
		if diags.HasErrors() {
			return "", broken
		}
		i := slices.IndexFunc(body.Blocks, func(b *hclsyntax.Block) bool {
			return b.Type == "stack" && slices.Equal(b.Labels, []string{s.Kind, s.Address.Name})
		})
		if i < 0 {
			src = fmt.Appendf(slices.Clip(src), "\nstack %q %s {\n}\n", s.Kind, quoted(s.Address.Name))
			continue
		}
		var err error
		src, done, err = setInBlock(src, body.Blocks[i], stackSpec(s.Kind, schema), keys, expression)
		if err != nil {
			return "", err
		}
	}
	if _, diags := ParseSyntax(src, name); diags.HasErrors() {
		return "", broken
	}
	return name, p.Rewrite(name, src)
}

func setInBlock(
	src []byte, block *hclsyntax.Block, spec *engine.Block, keys []string, expression string,
) (out []byte, done bool, err error) {
	if len(keys) == 0 {
		return nil, false, fmt.Errorf("the path names the %s block; add the setting inside it", block.Type)
	}
	inside := func(line string) []byte {
		return insert(src, block.OpenBraceRange.End.Byte, block.CloseBraceRange.Start.Byte, line, false)
	}
	if nested := spec.Block(keys[0]); nested != nil {
		labels := keys[1:min(len(keys), 1+min(1, len(nested.Label)))]
		for _, b := range block.Body.Blocks {
			if b.Type == keys[0] && slices.Equal(b.Labels, labels) {
				return setInBlock(src, b, nested, keys[1+len(labels):], expression)
			}
		}
		if len(keys) <= 1+min(1, len(nested.Label)) {
			return nil, false, fmt.Errorf("%s is a block; write the path as %s.SETTING",
				keys[0], strings.TrimSuffix(keys[0]+"."+nested.Label, "."))
		}
		header := keys[0]
		for _, label := range labels {
			header += " " + quoted(label)
		}
		return inside(header + " {}"), false, nil
	}
	if spec.Attribute(keys[0]) == nil && (!spec.Open || !hclsyntax.ValidIdentifier(keys[0])) {
		return nil, false, fmt.Errorf("%s has no setting %q.%s",
			capital(spec.Name), keys[0], suggest.OrList(keys[0], settingNames(spec), "settings"))
	}
	if attr := block.Body.Attributes[keys[0]]; attr != nil {
		out, err = setInExpression(src, attr.Expr, keys[1:], expression)
		return out, true, err
	}
	return inside(keys[0] + " = " + nest(keys[1:], expression)), true, nil
}

func setInExpression(src []byte, e hclsyntax.Expression, keys []string, expression string) ([]byte, error) {
	at := e.Range()
	object, isObject := e.(*hclsyntax.ObjectConsExpr)
	if len(keys) == 0 && isObject && len(object.Items) > 0 {
		return nil, fmt.Errorf("%s holds a map, which a secret would replace; add a key to the path", Place(at))
	}
	if len(keys) == 0 || (&Setting{Expr: e}).IsNull() {
		return slices.Concat(src[:at.Start.Byte], []byte(nest(keys, expression)), src[at.End.Byte:]), nil
	}
	if !isObject {
		return nil, fmt.Errorf("the value at %s is not a map that is written out, so there is no place for %q; set it by hand, with `corbel secret encrypt`",
			Place(at), keys[0])
	}
	for _, item := range object.Items {
		key, _ := item.KeyExpr.Value(nil)
		if text, ok := value.Text(key); ok && text == keys[0] {
			return setInExpression(src, item.ValueExpr, keys[1:], expression)
		}
	}
	return insert(src, at.Start.Byte+1, at.End.Byte-1, key(keys[0])+" = "+nest(keys[1:], expression), true), nil
}

// insert adds a line as the last between two braces. A map on one line stays so;
// a block on one line has to be opened up.
func insert(src []byte, from, to int, line string, isMap bool) []byte {
	content := string(src[from:to])
	start := src[bytes.LastIndexByte(src[:from], '\n')+1:]
	margin := string(start[:len(start)-len(bytes.TrimLeft(start, " \t"))])
	inner := margin + "  "
	if _, next, ok := strings.Cut(content, "\n"); ok && strings.TrimSpace(next) != "" {
		next = strings.TrimLeft(next, "\n")
		inner = next[:len(next)-len(strings.TrimLeft(next, " \t"))]
	}
	trimmed := strings.TrimRight(content, " \t")
	switch {
	case strings.HasSuffix(trimmed, "\n"):
		content = trimmed + inner + line + "\n" + content[len(trimmed):]
	case trimmed == "" && isMap:
		content = " " + line + " "
	case trimmed == "":
		content = "\n" + inner + line + "\n" + margin
	case isMap:
		content = strings.TrimSuffix(trimmed, ",") + ", " + line + " "
	default:
		content = "\n" + inner + strings.TrimSpace(content) + "\n" + inner + line + "\n" + margin
	}
	return slices.Concat(src[:from], []byte(content), src[to:])
}

func nest(keys []string, expression string) string {
	for _, k := range slices.Backward(keys) {
		expression = "{ " + key(k) + " = " + expression + " }"
	}
	return expression
}

func key(k string) string {
	if hclsyntax.ValidIdentifier(k) && !slices.Contains([]string{"for", "null", "true", "false"}, k) {
		return k
	}
	return quoted(k)
}

func quoted(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }
