// Package addr names stacks and selects among them. It reads no files.
package addr

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Stack is the address of one stack: prod/network, or prod/app:eu for an
// instance of for_each.
type Stack struct {
	// Folder is slash-separated, from the root, and empty at the root.
	Folder string
	Name   string
	// Key is the for_each key, and empty without for_each.
	Key string
}

// Parse reads an address as String prints it. Folders hold no colon, so the
// first one starts the key.
func Parse(s string) Stack {
	var a Stack
	a.Name, a.Key, _ = strings.Cut(s, ":")
	if i := strings.LastIndexByte(a.Name, '/'); i >= 0 {
		a.Folder, a.Name = a.Name[:i], a.Name[i+1:]
	}
	return a
}

func (a Stack) String() string {
	s := a.Name
	if a.Folder != "" {
		s = a.Folder + "/" + s
	}
	if a.Key != "" {
		s += ":" + a.Key
	}
	return s
}

// Group is the address without its key: that of the stack block.
func (a Stack) Group() Stack { return Stack{Folder: a.Folder, Name: a.Name} }

// IsZero reports whether a names no stack.
func (a Stack) IsZero() bool { return a == Stack{} }

// MarshalText writes the printed form.
func (a Stack) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads the printed form.
func (a *Stack) UnmarshalText(text []byte) error {
	*a = Parse(string(text))
	return nil
}

// Compare orders addresses by folder, name and key.
func Compare(a, b Stack) int {
	return cmp.Or(cmp.Compare(a.Folder, b.Folder), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
}

// Strings returns the printed forms.
func Strings(stacks []Stack) []string {
	out := make([]string, len(stacks))
	for i, a := range stacks {
		out[i] = a.String()
	}
	return out
}

// Within reports whether folder is parent or lies below it.
func Within(folder, parent string) bool {
	return parent == "" || folder == parent || strings.HasPrefix(folder, parent+"/")
}

// Slug turns a name into at most limit bytes of a-z, 0-9 and sep, ending in a
// hash of the whole name so that different names keep different slugs. State
// locations are made from it, so its result must never change.
func Slug(name string, sep byte, limit int) string {
	sum := sha256.Sum256([]byte(name))
	hash := hex.EncodeToString(sum[:5])
	var b []byte
	for _, c := range []byte(name) {
		switch {
		case c >= 'a' && c <= 'z', c >= '0' && c <= '9':
			b = append(b, c)
		case c >= 'A' && c <= 'Z':
			b = append(b, c-'A'+'a')
		case len(b) > 0 && b[len(b)-1] != sep:
			b = append(b, sep)
		}
	}
	readable := strings.TrimRight(string(b[:min(len(b), max(0, limit-len(hash)-1))]), string(sep))
	if readable == "" {
		return hash
	}
	return readable + string(sep) + hash
}
