package terraform

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// wideFolder is the number of entries past which a folder's are linked only if
// the module shows signs of reaching up. A thousand stacks side by side would
// otherwise make a million links.
const wideFolder = 256

// mirror is a tree in which the tool finds what it would in the source tree. The
// module's folders are copies; the folders above them are real, and hold links
// to everything else.
type mirror struct {
	// root mirrors the folder top, and dir is the module's place in it.
	root, top, dir string
	manifest       string
	entries        map[string]entry
}

// entry is one path of the mirror. Stamp changes when its content must.
type entry struct {
	Stamp string `json:"stamp,omitempty"`
	Link  string `json:"link,omitempty"`

	from    string
	content []byte
}

func inside(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func newMirror(st *stack, work string) (*mirror, error) {
	m := st.module
	reach := max(m.all.levelsUp, levelsUp(string(value.Canonical(st.Inputs))))
	for _, path := range slices.Concat(m.tfvars, st.absVarFiles()) {
		text, _ := os.ReadFile(path) // the tool reports one that cannot be read
		reach = max(reach, levelsUp(string(text)))
	}
	top := st.top
	if !inside(m.dir, top) {
		top = m.dir
	}
	for _, dir := range m.dirs {
		for highest := filepath.Join(dir, strings.Repeat("../", reach)); !inside(highest, top); {
			top = filepath.Dir(top)
		}
	}
	mi := &mirror{
		top:      top,
		root:     filepath.Join(work, "tree", filepath.Base(top)),
		manifest: filepath.Join(work, "tree.json"),
		entries:  map[string]entry{},
	}
	mi.dir = mi.place(m.dir)
	for _, dir := range m.dirs {
		if err := mi.addCopies(dir, dir == m.dir); err != nil {
			return nil, fmt.Errorf("reading the module: %w", err)
		}
	}
	mi.addLinks(m.dirs, reach > 0)
	return mi, nil
}

func (st *stack) absVarFiles() (paths []string) {
	for _, p := range st.VarFiles {
		paths = append(paths, st.Abs(p))
	}
	return paths
}

func (mi *mirror) place(real string) string {
	return filepath.Join(mi.root, strings.TrimPrefix(real, mi.top))
}

// isToolsOwn reports whether a file is left out of the mirror, because the tool would
// take it for one that it had written there.
func isToolsOwn(name string) bool {
	return name == ".git" || name == ".corbel" || name == ".terraform" || name == lockFileName || name == erroredName
}

func (mi *mirror) addCopies(dir string, isRoot bool) error {
	found, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		mi.entries[mi.place(dir)] = entry{Stamp: "folder"}
	}
	for _, f := range found {
		path := filepath.Join(dir, f.Name())
		info, err := f.Info()
		isState := isRoot && strings.Contains(f.Name(), "terraform.tfstate")
		switch {
		case errors.Is(err, fs.ErrNotExist), isToolsOwn(f.Name()), isState:
		case err != nil:
			return err
		case source.Ignored(f.Name()) || !info.IsDir() && !info.Mode().IsRegular():
			mi.entries[mi.place(path)] = entry{Link: path}
		case info.IsDir():
			if err := mi.addCopies(path, false); err != nil {
				return err
			}
		default:
			stamp := fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode())
			mi.entries[mi.place(path)] = entry{Stamp: stamp, from: path}
		}
	}
	return nil
}

func (mi *mirror) addLinks(dirs []string, reachesUp bool) {
	real := map[string]bool{}
	for _, dir := range dirs {
		for ; dir != mi.top; dir = filepath.Dir(dir) {
			real[dir] = true
		}
	}
	real[mi.top] = true
	for dir := range real {
		// A folder on the way to a module is never a link, even if it is one in
		// the source: a copy would be written through it.
		if mi.entries[mi.place(dir)].Link != "" {
			delete(mi.entries, mi.place(dir))
		}
		if slices.ContainsFunc(dirs, func(module string) bool { return inside(dir, module) }) {
			continue
		}
		names := listFolder(dir, reachesUp)
		for _, name := range names {
			if path := filepath.Join(dir, name); !real[path] && !isToolsOwn(name) {
				mi.entries[mi.place(path)] = entry{Link: path}
			}
		}
	}
}

// listFolder returns nothing for a folder that cannot be read, or that is wide
// unless evenIfWide is set.
func listFolder(dir string, evenIfWide bool) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	limit := wideFolder + 1
	if evenIfWide {
		limit = 0
	}
	if names, _ := f.Readdirnames(limit); evenIfWide || len(names) <= wideFolder {
		return names
	}
	return nil
}

// put adds a file beside the module's. link adds a link there.
func (mi *mirror) put(name string, content []byte) {
	mi.entries[filepath.Join(mi.dir, name)] = entry{Stamp: source.Hash(content), content: content}
}

func (mi *mirror) link(name, target string) {
	mi.entries[filepath.Join(mi.dir, name)] = entry{Link: target}
}

// sync makes the tree match, and leaves alone what the tool has written in it.
func (mi *mirror) sync() error {
	var had map[string]entry
	if data, err := os.ReadFile(mi.manifest); err != nil || json.Unmarshal(data, &had) != nil || !mi.owns(had) {
		had = nil
		if err := os.RemoveAll(filepath.Join(filepath.Dir(mi.manifest), "tree")); err != nil {
			return err
		}
	}
	stale := map[string]bool{}
	for path, was := range had {
		if now, ok := mi.entries[path]; !ok || now.Stamp != was.Stamp || now.Link != was.Link {
			stale[path] = true
		}
	}
	for path, now := range mi.entries {
		if _, ok := had[path]; !ok || now.Link == "" && !source.Exists(path) {
			stale[path] = true
		}
	}
	if len(stale) == 0 {
		return nil
	}
	// Without the manifest, a crash from here on leads to a fresh start.
	if err := os.RemoveAll(mi.manifest); err != nil {
		return err
	}
	// A path sorts before those below it, so a link goes before anything could be
	// removed, or written, through it.
	paths := slices.Sorted(maps.Keys(stale))
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if e, wanted := mi.entries[path]; wanted {
			if err := e.create(path); err != nil {
				return fmt.Errorf("mirroring the module: %w", err)
			}
		}
	}
	data, err := json.Marshal(mi.entries)
	return errors.Join(err, os.WriteFile(mi.manifest, data, 0o600))
}

// owns reports whether all of a manifest's paths are in this mirror. A manifest that
// came with a copy of the project names paths in the original instead.
func (mi *mirror) owns(had map[string]entry) bool {
	for path := range had {
		if !inside(path, mi.root) {
			return false
		}
	}
	return true
}

func (e entry) create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	switch {
	case e.Link != "":
		return os.Symlink(e.Link, path)
	case e.content != nil:
		return os.WriteFile(path, e.content, 0o600)
	case e.from == "":
		return os.Mkdir(path, 0o755)
	}
	from, err := os.Open(e.from)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(info.Mode().Perm()), to.Close())
}

// carriedFile is a file that the tool wrote in the mirror, such as an archive,
// by its path from the module's folder.
type carriedFile struct {
	Path    string      `json:"path"`
	Mode    fs.FileMode `json:"mode"`
	Content []byte      `json:"content"`
}

// written returns the files that the tool has written.
func (mi *mirror) written() (files []carriedFile, err error) {
	err = filepath.WalkDir(mi.root, func(path string, d fs.DirEntry, err error) error {
		if _, own := mi.entries[path]; err != nil || own || !d.Type().IsRegular() || isToolsOwn(d.Name()) {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		f := carriedFile{Mode: info.Mode().Perm()}
		f.Path, _ = filepath.Rel(mi.dir, path)
		f.Content, err = os.ReadFile(path)
		files = append(files, f)
		return err
	})
	return files, err
}

func (mi *mirror) restore(files []carriedFile) error {
	for _, f := range files {
		path := filepath.Join(mi.dir, f.Path)
		if !inside(path, mi.root) {
			return fmt.Errorf("the plan carries a file %s, which has no place here; plan again", f.Path)
		}
		err := errors.Join(
			os.MkdirAll(filepath.Dir(path), 0o755),
			os.RemoveAll(path),
			os.WriteFile(path, f.Content, f.Mode),
		)
		if err != nil {
			return err
		}
	}
	return nil
}
