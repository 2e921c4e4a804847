package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/view"
)

const (
	renderIndexName    = ".corbel-render.json"
	renderIndexVersion = 1
)

// renderFolder is where `corbel render` writes. Its index lists what was written,
// which tells an edit from a change of source, and corbel's files from others.
type renderFolder struct {
	dir     string
	Version int                    `json:"version"`
	Files   map[string]renderEntry `json:"files"`
}

type renderEntry struct {
	Stack string `json:"stack"`
	Hash  string `json:"sha256"`
}

func openRenderFolder(dir string) (*renderFolder, error) {
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(dir) {
		if rel, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(rel) {
			dir = rel
		}
	}
	f := &renderFolder{dir: dir, Version: renderIndexVersion}
	data, err := textfile.Read(f.path(renderIndexName), 64<<20)
	if err == nil {
		err = json.Unmarshal(data, f)
	}
	if f.Version != renderIndexVersion {
		err = errors.New("another version of corbel wrote it")
	}
	for name := range f.Files {
		if !filepath.IsLocal(name) {
			err = fmt.Errorf("%s is outside the folder", name)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w; remove it and render again", f.path(renderIndexName), err)
	}
	if f.Files == nil {
		f.Files = map[string]renderEntry{}
	}
	return f, nil
}

func (f *renderFolder) path(name string) string { return filepath.Join(f.dir, name) }

// update writes the documents, and removes the other files of the stacks that
// are in scope. Under check it only reports how the files stand.
func (f *renderFolder) update(
	rendered []*run.Rendered, check bool, inScope func(stack string) bool,
) (files []view.RenderedFile, err error) {
	left := maps.Clone(f.Files)
	for _, one := range rendered {
		stack := one.Stack.String()
		if one.Err != nil {
			files = append(files, renderFailure(one))
			maps.DeleteFunc(left, func(_ string, e renderEntry) bool { return e.Stack == stack })
			continue
		}
		// An instance's key may be any text.
		escaped := one.Stack
		escaped.Key = url.PathEscape(escaped.Key)
		for _, d := range one.Documents {
			name := path.Join(escaped.String(), d.Name)
			delete(left, name)
			file := view.RenderedFile{Stack: stack, Path: f.path(name)}
			file.State, err = f.put(name, stack, d.Content, check)
			if err != nil {
				file.State = view.FileFailed
				file.Error = err.Error()
			}
			files = append(files, file)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		file := view.RenderedFile{Stack: left[name].Stack, Path: f.path(name), State: view.FileLeftOver}
		if !inScope(file.Stack) {
			continue
		}
		if !check {
			file.State = view.FileRemoved
			if err := f.remove(name); err != nil {
				file.State = view.FileFailed
				file.Error = err.Error()
			}
		}
		files = append(files, file)
	}
	if check {
		return files, nil
	}
	return files, f.save()
}

func (f *renderFolder) put(name, stack string, content []byte, check bool) (view.FileState, error) {
	old, err := os.ReadFile(f.path(name))
	entry, ours := f.Files[name]
	state := view.FileOutdated
	// Git may have changed the line ends at checkout.
	lf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }
	switch {
	case errors.Is(err, fs.ErrNotExist):
		state = view.FileMissing
	case err != nil:
		return state, err
	case bytes.Equal(lf(old), lf(content)):
		state = view.FileCurrent
	case !ours && !check:
		return state, fmt.Errorf("%s is there already, and corbel did not write it; remove it, or choose another --out", f.path(name))
	case ours && entry.Hash != source.Hash(lf(old)):
		state = view.FileEdited
	}
	if check {
		return state, nil
	}
	if state != view.FileCurrent {
		err := os.MkdirAll(filepath.Dir(f.path(name)), 0o755)
		if err != nil {
			return state, err
		}
		if err := textfile.WriteAtomic(f.path(name), content, 0o644); err != nil {
			return state, err
		}
		state = view.FileWritten
	} else if !ours {
		// It may be the very template that it was rendered from, which is not corbel's to remove.
		return state, nil
	}
	f.Files[name] = renderEntry{stack, source.Hash(lf(content))}
	return state, nil
}

// remove deletes a file, and the folders that this leaves empty.
func (f *renderFolder) remove(name string) error {
	if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(f.Files, name)
	for dir := path.Dir(name); dir != "." && os.Remove(f.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}

func (f *renderFolder) save() error {
	if len(f.Files) == 0 {
		if os.Remove(f.path(renderIndexName)) == nil {
			_ = os.Remove(f.dir) // it stays if it holds anything else
		}
		return nil
	}
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	return textfile.WriteAtomic(f.path(renderIndexName), append(data, '\n'), 0o644)
}
