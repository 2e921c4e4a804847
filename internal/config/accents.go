package config

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/text/unicode/norm"
)

var readsRoot = regexp.MustCompile(`self\.dir|project\.root|abspath`)

// decomposedNames warns of the files and folders that the configuration uses and
// cannot reach. Its text is normalised to NFC, so on a file system that tells the
// forms apart a name stored as NFD is not found, though it looks the same.
func (p *Project) decomposedNames() (diags hcl.Diagnostics) {
	if p.isASCII() {
		return nil
	}
	var all strings.Builder
	for name, src := range p.Sources {
		fmt.Fprintf(&all, "%s\n%s\n", name, src)
	}
	text := norm.NFC.String(all.String())
	check := func(shown, stored, composed string) {
		if _, err := os.Lstat(composed); err != nil && stored != composed {
			diags = append(diags, &hcl.Diagnostic{
				Severity: hcl.DiagWarning,
				Summary:  "Decomposed accents in a name",
				Detail: shown +
					" is stored with its accents apart from its letters (Unicode NFD), as macOS may write it. Text in the configuration is NFC, so no path there can reach it. Rename it, typing the name afresh.",
			})
		}
	}
	if readsRoot.MatchString(text) {
		check(p.Root, p.Root, norm.NFC.String(p.Root))
	}
	_ = filepath.WalkDir(p.Root, func(path string, d fs.DirEntry, err error) error { // Load reports unreadable folders
		if err != nil || path == p.Root {
			return nil
		}
		if d.IsDir() && isPassedOver(d.Name()) {
			return fs.SkipDir
		}
		if name := norm.NFC.String(d.Name()); name != d.Name() && strings.Contains(text, name) {
			check(strings.TrimPrefix(path, p.Root+"/"), path, filepath.Join(filepath.Dir(path), name))
		}
		return nil
	})
	return diags
}

// isASCII reports whether the root's path, and every file's name and text, are plain ASCII.
func (p *Project) isASCII() bool {
	accented := func(r rune) bool { return r >= utf8.RuneSelf }
	for name, src := range p.Sources {
		if strings.ContainsFunc(name, accented) || bytes.ContainsFunc(src, accented) {
			return false
		}
	}
	return !strings.ContainsFunc(p.Root, accented)
}
