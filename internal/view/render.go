package view

import (
	"fmt"
	"strings"
)

// FileState is what `corbel render` did to a file, or found of it.
type FileState string

// The states of a rendered file.
const (
	FileWritten  FileState = "written"
	FileCurrent  FileState = "current"
	FileRemoved  FileState = "removed"
	FileMissing  FileState = "missing"
	FileOutdated FileState = "outdated"
	FileEdited   FileState = "edited"
	FileLeftOver FileState = "left_over"
	// FileFailed is a stack that could not be rendered, or a file not written.
	FileFailed FileState = "failed"
)

// RenderedFile is one line of what `corbel render` reports.
type RenderedFile struct {
	Stack string    `json:"stack"`
	Path  string    `json:"path,omitempty"`
	State FileState `json:"status"`
	Error string    `json:"error,omitempty"`
}

// Fine reports whether the file's state lets `corbel render` succeed.
func (f RenderedFile) Fine() bool {
	return f.State == FileWritten || f.State == FileCurrent || f.State == FileRemoved
}

// Rendered lists the files, and the stacks that could not be rendered.
func (v *View) Rendered(files []RenderedFile) {
	problems := map[FileState]string{
		FileMissing: "has not been written", FileOutdated: "is out of date",
		FileEdited: "was edited after it was written", FileLeftOver: "belongs to no stack now",
	}
	stale := false
	for i, f := range files {
		files[i].Error = v.Secrets.Scrub(f.Error)
		switch {
		case v.JSON:
		case f.State == FileFailed:
			v.Note("%s %s cannot be rendered: %s", v.paint(red, "Error:"), f.Stack, printable(files[i].Error))
		case f.Fine():
			v.Line("%-8s %s", f.State, printable(f.Path))
		default:
			stale = true
			v.Line("%s %s", v.paint(yellow, printable(f.Path)), problems[f.State])
		}
	}
	switch {
	case v.JSON:
		v.Encode(append([]RenderedFile{}, files...))
	case stale:
		v.Line("Run `corbel render` to write them afresh.")
	case len(files) == 0:
		v.Line("There are no rendered files.")
	}
}

// RenderedText prints a document. One of several has a line that names it, which
// makes YAML documents one stream.
func (v *View) RenderedText(name string, content []byte, alone bool) {
	text := string(content)
	if alone {
		v.print(text)
	} else {
		v.print(fmt.Sprintf("--- # %s\n%s\n",
			printable(name), strings.TrimSuffix(strings.TrimPrefix(text, "---\n"), "\n")))
	}
}
