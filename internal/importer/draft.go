// Package importer holds what the importers of other tools' projects share: the files that they
// draft, the markers for what they cannot translate, the check of a draft, and writing it without
// losing anyone's edits. Each tool's reader is in a folder below. None runs a program or uses the network.
package importer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// Place is a line of one of the other tool's files. File is a path from the root.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Remark is something that the user should know about one place.
type Remark struct {
	Place
	Text string `json:"text"`
	// Stacks has the addresses of the stacks that cannot be planned because of it.
	Stacks []string `json:"stacks,omitempty"`
}

// Draft is a project that has not been written yet.
type Draft struct {
	// Tool is the name that `corbel import` takes. Root is absolute, with no symbolic links.
	Tool, Root string
	// Stacks counts the other tool's stacks. Missing counts those of them that the draft lacks.
	Stacks, Missing int
	// Files holds each file's text, by its path from the root.
	Files map[string][]byte
	// Notes are about what is left out or differs, and keeps no stack from being planned.
	Notes []Remark

	// host is the root's own corbel.hcl if someone else wrote that, and otherwise nil.
	host []byte
}

// Root returns the folder to import as a Draft wants it.
func Root(dir string) (string, error) {
	root, err := filepath.Abs(dir)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("there is no folder %s to import", dir)
	}
	if info, errStat := os.Stat(root); err == nil && errStat == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is a file; name the folder that holds the whole project", dir)
	}
	return root, err
}

// NewDraft starts a draft with no files.
func NewDraft(tool, root string) *Draft {
	return &Draft{Tool: tool, Root: root, Files: map[string][]byte{}}
}

// Note adds a note, once.
func (d *Draft) Note(at Place, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !slices.ContainsFunc(d.Notes, func(r Remark) bool { return r.Place == at && r.Text == text }) {
		d.Notes = append(d.Notes, Remark{Place: at, Text: text})
	}
}

// Add drafts a file in a language whose comments start with #.
func (d *Draft) Add(name, text string) { d.Files[name] = stamp(d.Tool, text) }

// AddBlueprint drafts a configuration file that others include.
func (d *Draft) AddBlueprint(name string, body Body) {
	d.Add(name, string(config.Format([]byte(body.String()))))
}

// AddFolders drafts the corbel.hcl of each folder, and the project block.
func (d *Draft) AddFolders(folders map[string]Body) {
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if folder != "" && len(folders[folder]) > 0 {
			d.AddBlueprint(path.Join(folder, config.FileName), folders[folder])
		}
	}
	d.host = d.hostFile()
	if d.host != nil {
		d.AddBlueprint(d.Tool+"."+config.FileName, folders[""])
		return
	}
	project := Block("project", ProjectName(d.Root)).With(Item{
		Comment: "# After an approval, apply a deferred stack only if its preview showed all that it does.",
		Name:    "deferred",
		Value:   `"shown"`,
	})
	d.AddBlueprint(config.FileName, append(Body{project}, folders[""]...))
}

var defaultsBlock = regexp.MustCompile(`(?m)^defaults\b`)

// hostFile returns the root's corbel.hcl if it starts a project that the draft can join, such as one
// from `corbel init` or from the import of another tool.
func (d *Draft) hostFile() []byte {
	text, _ := textfile.Read(filepath.Join(d.Root, config.FileName), config.MaxFileBytes) // then it is no root
	isRoot, _ := config.IsRoot(d.Root)
	tool, _, _ := readStamp(text)
	// With defaults and no stamp, it may be an earlier import whose first line has been removed.
	if !isRoot || tool == d.Tool || tool == "" && defaultsBlock.Match(text) && !d.hasJoined() {
		return nil
	}
	return text
}

func (d *Draft) hasJoined() bool {
	_, err := os.Stat(filepath.Join(d.Root, d.Tool+"."+config.FileName))
	return err == nil
}

var notInName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[^\pL\pM\pN_.-]+`)
})

// Name makes text fit to be the name of a project or a stack. The result is empty if nothing is left.
func Name(text string) string { return strings.Trim(notInName().ReplaceAllString(text, "-"), "-.") }

// ProjectName names a project after its folder.
func ProjectName(root string) string {
	if name := Name(filepath.Base(root)); config.ValidName(name) {
		return name
	}
	return "main"
}

// Todo returns an expression that fails each stack that uses it.
func Todo(at Place, format string, args ...any) string {
	return Call("todo", Quote(at.String()+": "+fmt.Sprintf(format, args...)))
}

// Todos collects the markers of a block that have no expression to stand in for.
type Todos []Remark

// Add adds a marker.
func (t *Todos) Add(at Place, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	i := slices.IndexFunc(*t, func(r Remark) bool { return r.Place == at })
	if i < 0 {
		*t = append(*t, Remark{Place: at, Text: text})
	} else if !strings.Contains((*t)[i].Text, text) {
		(*t)[i].Text += " " + text
	}
}

// Setting returns the setting todo, or nothing if there are no markers.
func (t Todos) Setting() Body {
	var entries Body
	for _, r := range t {
		entries.Set(Quote(r.String()), Quote(r.Text))
	}
	if len(entries) == 0 {
		return nil
	}
	return Body{{Name: "todo", Value: entries.Object(), Gap: true}}
}
