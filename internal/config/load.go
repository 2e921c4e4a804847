package config

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/source"
)

type loader struct {
	project *Project
	kinds   Kinds
	// files holds each file once, however many folders include it.
	files map[string]*file
	// texts holds files that need not be on disk.
	texts map[string][]byte
	diags hcl.Diagnostics
}

// Load reads the project at root. It reports every fault that it finds, and
// returns what could be read even so.
func Load(root string, kinds Kinds) (*Project, hcl.Diagnostics) { return LoadWithin("", root, kinds) }

// LoadWithin is Load for a project that may read no file outside a fence.
func LoadWithin(fence source.Fence, root string, kinds Kinds) (*Project, hcl.Diagnostics) {
	l := newLoader(root, kinds)
	l.project.Fence = fence
	found, err := l.readAll()
	if err != nil {
		// A folder that cannot be read may hold stacks, but is more often a
		// database's data or the like.
		l.diags = append(l.diags, &hcl.Diagnostic{
			Severity: hcl.DiagWarning,
			Summary:  "Unreadable folder",
			Detail:   err.Error() + ". Any stacks in it are left out.",
		})
	}
	l.assemble(withoutNestedProjects(found))
	return l.project, Tidy(append(l.diags, l.project.decomposedNames()...))
}

// readAll reads the project's files while it looks for more, and returns them in the order of walk.
func (l *loader) readAll() (found []*file, _ error) {
	// Parsing needs a deep stack, so a few goroutines that keep theirs cost less than one for each file.
	unread := make(chan *file, 256)
	var readers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			for f := range unread {
				*f = *l.read(f.name)
			}
		})
	}
	err := walk(l.project.Root, "", func(name string) {
		f := &file{name: name}
		found = append(found, f)
		unread <- f
	})
	close(unread)
	readers.Wait()
	return found, err
}

// LoadText is Load for a project whose only file is a corbel.hcl with this text.
func LoadText(root, text string, kinds Kinds) (*Project, hcl.Diagnostics) {
	return LoadTexts(root, map[string][]byte{FileName: []byte(text)}, kinds)
}

// LoadTexts is Load for a project whose files have these texts, by their paths from the root.
func LoadTexts(root string, texts map[string][]byte, kinds Kinds) (*Project, hcl.Diagnostics) {
	l := newLoader(root, kinds)
	l.texts = texts
	return l.loadFiles(slices.Collect(maps.Keys(texts)))
}

// LoadFiles is LoadWithin for some of a project's files, by their paths from the root. It looks for no others.
func LoadFiles(fence source.Fence, root string, names []string, kinds Kinds) (*Project, hcl.Diagnostics) {
	l := newLoader(root, kinds)
	l.project.Fence = fence
	return l.loadFiles(names)
}

func (l *loader) loadFiles(names []string) (*Project, hcl.Diagnostics) {
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(cmp.Compare(ParentDir(a), ParentDir(b)), cmp.Compare(a, b))
	})
	var files []*file
	for _, name := range names {
		if IsConfigName(filepath.Base(name)) {
			files = append(files, l.read(name))
		}
	}
	l.assemble(files)
	return l.project, Tidy(l.diags)
}

func newLoader(root string, kinds Kinds) *loader {
	return &loader{
		project: &Project{Root: root, Complete: true, Folders: map[string]*Folder{}, Sources: map[string][]byte{}},
		kinds:   kinds, files: map[string]*file{},
	}
}

func (l *loader) read(name string) *file {
	body, src, diags := l.syntaxOf(name)
	f := &file{name: name, diags: diags, partial: true}
	if !diags.HasErrors() {
		f = decodeFile(name, body, l.kinds)
	} else if projectHeader.Match(src) {
		f.project = &projectBlock{}
	}
	f.src = src
	return f
}

func (l *loader) syntaxOf(name string) (*hclsyntax.Body, []byte, hcl.Diagnostics) {
	src, isGiven := l.texts[name]
	if !isGiven {
		return ReadSyntax(l.project.Root, name)
	}
	body, diags := ParseSyntax(src, name)
	return body, src, diags
}

func withoutNestedProjects(files []*file) []*file {
	var nested []string
	for _, f := range files {
		if dir := ParentDir(f.name); f.project != nil && dir != "" && filepath.Base(f.name) == FileName {
			nested = append(nested, dir)
		}
	}
	return slices.DeleteFunc(files, func(f *file) bool {
		return slices.ContainsFunc(nested, func(dir string) bool { return addr.Within(f.name, dir) })
	})
}

// register adds a file's text, faults and project block to the project.
func (l *loader) register(f *file) {
	l.files[f.name], l.project.Sources[f.name] = f, f.src
	l.diags = append(l.diags, f.diags...)
	l.project.HasTodos = l.project.HasTodos || bytes.Contains(f.src, []byte("todo"))
	l.project.Complete = l.project.Complete && !f.partial
	if f.project == nil {
		return
	}
	if f.name == FileName {
		l.project.Name, l.project.Recipients = f.project.name, f.project.recipients
		l.project.Deferred = f.project.deferred
	} else if f.project.name != "" {
		l.diags = append(l.diags, Errorf(f.project.at, "Misplaced project block",
			"A project block belongs in the root's %s, and nowhere else.", FileName))
	}
}

// assemble builds the folders and stacks. The files of one folder must be next to each
// other in the list, and come before those of the folders below it.
func (l *loader) assemble(files []*file) {
	for _, f := range files {
		l.register(f)
	}
	for len(files) > 0 {
		dir, n := ParentDir(files[0].name), 1
		for n < len(files) && ParentDir(files[n].name) == dir {
			n++
		}
		l.addFolder(dir, files[:n])
		files = files[n:]
	}
	slices.SortFunc(l.project.Stacks, func(a, b *Stack) int { return addr.Compare(a.Address, b.Address) })
}

func (l *loader) addFolder(dir string, files []*file) {
	folder := &Folder{Path: dir, Parent: l.project.FolderAt(dir)}
	l.project.Folders[dir] = folder
	included := map[string]bool{}
	for _, f := range files {
		l.include(folder, f, []string{f.name}, included)
	}
	l.overlay(folder, l.joinFiles(files))
	for name, declared := range folder.stacks {
		if strings.Contains(dir, ":") {
			l.diags = append(l.diags, Errorf(declared.Range, "Invalid folder name",
				"The folder %q has a colon, which in an address starts a for_each key. Rename it.", dir))
			continue
		}
		schema := &l.kinds[declared.Kind].Body
		l.project.Stacks = append(l.project.Stacks, &Stack{
			Kind: declared.Kind, Address: addr.Stack{Folder: dir, Name: name}, Folder: folder, Range: declared.Range,
			Body: mergeBodies(folder.inherited(declared.Kind, name, schema), declared.Body, schema),
		})
	}
	folder.stacks = nil
}

// joinFiles joins the files of one folder. None overrides another, so a name that two set is a fault.
func (l *loader) joinFiles(files []*file) *content {
	if len(files) == 1 {
		return &files[0].content
	}
	all := &content{vars: map[string]*Setting{}, stacks: map[string]*Stack{}}
	for _, f := range files {
		for name, s := range f.vars {
			if first := all.vars[name]; first != nil {
				l.diags = append(l.diags, duplicate("var", name, s.Range, first.Range))
			}
			all.vars[name] = s
		}
		for name, s := range f.stacks {
			if first := all.stacks[name]; first != nil {
				l.diags = append(l.diags, duplicate("stack", name, s.Range, first.Range))
			}
			all.stacks[name] = s
		}
		for _, p := range f.policies {
			l.diags = append(l.diags, all.addPolicy(p)...)
		}
		all.defaults = append(all.defaults, f.defaults...)
		all.moves = append(all.moves, f.moves...)
	}
	return all
}

// overlay merges content over a folder's, and reports a stack that would change its kind.
func (l *loader) overlay(folder *Folder, near *content) {
	for name, s := range near.stacks {
		if far := folder.stacks[name]; far != nil && far.Kind != s.Kind {
			l.diags = append(l.diags, Errorf(s.Range, "Duplicate stack",
				"The included stack %q, at %s, is of the kind %s. Use that kind to override it, or another name.",
				name, Place(far.Range), far.Kind))
		}
	}
	folder.overlay(near, l.kinds)
}

// include lays what f includes into the folder: later files over earlier ones,
// and each over its own includes.
func (l *loader) include(folder *Folder, f *file, chain []string, done map[string]bool) {
	root := l.project.Root
	for _, written := range f.includes {
		abs := source.Resolve(root, filepath.Join(root, ParentDir(f.name)), written).Abs(root)
		name := source.Rel(root, abs).Display()
		if slices.Contains(chain, name) {
			l.diags = append(l.diags, Errorf(f.includeRange, "Include cycle",
				"%s. Remove one of these includes.", strings.Join(append(slices.Clip(chain), name), " includes ")))
			continue
		}
		if done[name] {
			continue
		}
		done[name] = true
		if l.files[name] == nil {
			err := l.project.Fence.Check(abs)
			if err != nil {
				l.diags = append(l.diags, Errorf(f.includeRange, "Path not allowed",
					"%s cannot be included: %v.", written, err))
				l.project.Complete = false
				continue
			}
			info, err := os.Stat(abs)
			if l.texts[name] == nil && (err != nil || info.IsDir()) {
				l.diags = append(l.diags, Errorf(f.includeRange, "Included file not found",
					"There is no file %s. A path is relative to this file, or to the root if it starts with //.", name))
				l.project.Complete = false
				continue
			}
			l.register(l.read(name))
		}
		l.include(folder, l.files[name], append(slices.Clip(chain), name), done)
		l.overlay(folder, &l.files[name].content)
	}
}
