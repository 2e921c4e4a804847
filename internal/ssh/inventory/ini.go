package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	sectionLine = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?$`)
	groupLine   = regexp.MustCompile(`^([^:\]\s]+)\s*(?:[#;].*)?$`)
)

// iniFile is the state of reading one INI inventory.
type iniFile struct {
	inv     *Inventory
	group   *group
	section string
	line    int
	// undefined holds, for each group that was only referred to so far, the line.
	undefined map[string]int
}

func (inv *Inventory) readINI(path, text string) error {
	f := iniFile{inv: inv, group: inv.group(groupUngrouped), undefined: map[string]int{}}
	for line := range strings.Lines(text) {
		f.line++
		if err := f.readLine(strings.TrimSpace(line)); err != nil {
			return fmt.Errorf("%s:%d: %w", path, f.line, err)
		}
	}
	for _, g := range inv.groupOrder {
		if line, ok := f.undefined[g.name]; ok {
			return fmt.Errorf("%s:%d: the group %q is not defined: add a [%[3]s] section, even an empty one", path, line, g.name)
		}
	}
	return nil
}

func (f *iniFile) refer(name string) *group {
	if f.inv.groups[name] == nil {
		f.undefined[name] = f.line
	}
	return f.inv.group(name)
}

// readLine's errors never quote a line, which may hold a password.
func (f *iniFile) readLine(line string) error {
	if line == "" || line[0] == '#' || line[0] == ';' {
		return nil
	}
	if m := sectionLine.FindStringSubmatch(line); m != nil {
		f.group, f.section = f.refer(m[1]), m[2]
		switch f.section {
		case "", "hosts", "children":
			delete(f.undefined, m[1])
		case "vars":
		default:
			return fmt.Errorf("a section is [GROUP], [GROUP:vars] or [GROUP:children], not [%s:%s]", m[1], m[2])
		}
		return nil
	}
	if line[0] == '[' && strings.HasSuffix(line, "]") && !strings.Contains(line, "=") {
		return errors.New("a group's name cannot hold spaces, colons or brackets")
	}
	switch f.section {
	case "vars":
		name, text, ok := strings.Cut(line, "=")
		if !ok {
			return errors.New("a line in a :vars section must be NAME=VALUE")
		}
		f.group.own[strings.TrimSpace(name)] = iniValue(strings.TrimSpace(text))
		return nil
	case "children":
		m := groupLine.FindStringSubmatch(line)
		if m == nil {
			return errors.New("a line in a :children section must be one group's name")
		}
		return f.group.addChild(f.refer(m[1]))
	}
	words, err := splitWords(line)
	if err != nil {
		return err
	}
	vars := Vars{}
	for i, word := range words[1:] {
		name, text, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return fmt.Errorf("word %d is not NAME=VALUE: put quotes around a value with spaces, and no spaces around =", i+2)
		}
		vars[name] = iniValue(text)
	}
	return f.inv.addHosts(f.group, words[0], vars)
}

// splitWords splits as a shell does, without expanding anything. As in Ansible,
// a # outside quotes starts a comment even inside a word.
func splitWords(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
	flush := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord = false
	}
	for _, r := range line {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, inWord = r, true
		case r == '#':
			flush()
			return words, nil
		case unicode.IsSpace(r):
			flush()
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 || escaped {
		return nil, errors.New("a quote is not closed, or the line ends in a backslash")
	}
	flush()
	return words, nil
}
