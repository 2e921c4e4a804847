// Package source lists and hashes the files that a stack is made from, keyed by
// their path from the project's root so that no digest depends on where the
// checkout is.
package source

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// Path is a path as evaluated settings hold it: "//a/b" from the root (which may
// start with "//.."), "~/a" in the user's home, or absolute.
type Path string

// Resolve turns a path written in a file in the folder dir into a Path. Both
// root and dir are absolute.
func Resolve(root, dir, written string) Path {
	switch {
	case strings.HasPrefix(written, "//"):
		return Rel(root, filepath.Join(root, written))
	case written == "~" || strings.HasPrefix(written, "~/"):
		return Path(written)
	case !filepath.IsAbs(written):
		return Rel(root, filepath.Join(dir, written))
	case written == root || strings.HasPrefix(written, root+"/"):
		return Rel(root, written)
	}
	return Path(filepath.Clean(written))
}

// Rel returns the Path of an absolute path, from the root.
func Rel(root, abs string) Path {
	rel, err := filepath.Rel(root, abs)
	switch {
	case err != nil:
		return Path(abs)
	case rel == ".":
		return "//"
	}
	return Path("//" + rel)
}

// Exists reports whether a path on disk leads to anything.
func Exists(abs string) bool {
	_, err := os.Stat(abs)
	return err == nil
}

// FromRoot reports whether p moves with the checkout.
func (p Path) FromRoot() bool { return strings.HasPrefix(string(p), "//") }

// Abs returns the path on disk. The empty Path gives "".
func (p Path) Abs(root string) string {
	if p.FromRoot() {
		return filepath.Join(root, string(p))
	}
	if p == "~" || strings.HasPrefix(string(p), "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, string(p[1:]))
		}
	}
	return string(p)
}

// Join returns the Path of something inside p.
func (p Path) Join(name string) Path {
	if !p.FromRoot() {
		return Path(filepath.Join(string(p), name))
	}
	if joined := filepath.Join(string(p[2:]), name); joined != "." && joined != "" {
		return Path("//" + joined)
	}
	return "//"
}

// Display is the path as messages show it: from the root, with no slashes first.
func (p Path) Display() string {
	if p == "//" {
		return "."
	}
	return strings.TrimPrefix(string(p), "//")
}

// Rebase returns v with each mention of one root, in any text, changed to another.
func Rebase(v cty.Value, from, to string) cty.Value {
	if from == to {
		return v
	}
	return value.Map(v, func(leaf cty.Value) cty.Value {
		if text, ok := value.Text(leaf); ok && strings.Contains(text, from) {
			return cty.StringVal(strings.ReplaceAll(text, from, to)).WithSameMarks(leaf)
		}
		return leaf
	})
}
