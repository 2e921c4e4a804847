package addr

import (
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/corbel-iac/corbel/internal/suggest"
)

// Select returns the stacks, of all, that any of the selectors names, in the
// order of all. A selector is an address, a folder or a glob, relative to the
// folder from, or to the root if it starts with a slash. No selector means
// every stack at or below from. One that matches nothing is an error.
func Select(all []Stack, from string, selectors []string) ([]Stack, error) {
	if len(selectors) == 0 {
		return filter(all, func(a Stack) bool { return Within(a.Folder, from) }), nil
	}
	chosen := map[Stack]bool{}
	for _, selector := range selectors {
		found, err := match(all, from, selector)
		// An accent may be typed in another form than its folder is stored in.
		for _, form := range []norm.Form{norm.NFC, norm.NFD} {
			if other := form.String(selector); err != nil && other != selector {
				if alike, errAlike := match(all, from, other); errAlike == nil {
					found, err = alike, nil
				}
			}
		}
		if err != nil {
			return nil, err
		}
		for _, a := range found {
			chosen[a] = true
		}
	}
	return filter(all, func(a Stack) bool { return chosen[a] }), nil
}

// Resolve turns a path that is relative to the folder from, or to the root if
// it starts with a slash, into one from the root. A key after a colon is kept
// as it is. It reports false for a path that leaves the root.
func Resolve(from, target string) (string, bool) {
	target, key, keyed := strings.Cut(target, ":")
	if strings.HasPrefix(target, "/") {
		from, target = "", strings.TrimLeft(target, "/")
	}
	full := path.Join(from, target)
	if full == ".." || strings.HasPrefix(full, "../") {
		return "", false
	}
	if full == "." {
		full = ""
	}
	if keyed {
		full += ":" + key
	}
	return full, true
}

func match(all []Stack, from, selector string) ([]Stack, error) {
	if selector == "" {
		return nil, fmt.Errorf("a selector is empty; use . for this folder")
	}
	full, ok := Resolve(from, selector)
	if !ok {
		return nil, fmt.Errorf("selector %q points outside the project", selector)
	}
	folderOnly := strings.HasSuffix(selector, "/") || path.Base(selector) == "." || path.Base(selector) == ".."
	want := Parse(full)
	found := filter(all, func(a Stack) bool { return !folderOnly && (a == want || a.Group() == want) })
	if len(found) == 0 {
		found = filter(all, func(a Stack) bool { return Within(a.Folder, full) })
	}
	if len(found) == 0 && strings.ContainsAny(selector, "*?[{") {
		pattern, _ := Resolve(escapeGlob(from), selector)
		if !doublestar.ValidatePattern(pattern) {
			return nil, fmt.Errorf("selector %q is not a valid glob: a bracket or brace is left open", selector)
		}
		found = filter(all, func(a Stack) bool {
			matches := func(a Stack) bool { return doublestar.MatchUnvalidated(pattern, a.String()) }
			return !folderOnly && (matches(a) || matches(a.Group()))
		})
		if len(found) == 0 {
			found = filter(all, func(a Stack) bool { return inMatchingFolder(pattern, a.Folder) })
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no stack matches %q.%s `corbel list` shows them all",
			selector, nearMisses(all, from, full))
	}
	return found, nil
}

// nearMisses suggests selectors that work from the folder from.
func nearMisses(all []Stack, from, full string) string {
	hint := suggest.Sentence(full, names(all))
	if from == "" {
		return hint
	}
	return strings.ReplaceAll(hint, ` "`, ` "/`)
}

func inMatchingFolder(pattern, folder string) bool {
	for ; folder != "" && folder != "."; folder = path.Dir(folder) {
		if doublestar.MatchUnvalidated(pattern, folder) {
			return true
		}
	}
	return false
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `\{`).Replace

func names(all []Stack) []string {
	out := Strings(all)
	for _, a := range all {
		if a.Folder != "" {
			out = append(out, a.Folder)
		}
	}
	return out
}

func filter(all []Stack, keep func(Stack) bool) []Stack {
	var out []Stack
	for _, a := range all {
		if keep(a) {
			out = append(out, a)
		}
	}
	return out
}
