package funcs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
)

const maxFileBytes = 64 << 20

// Files is where the functions that take a path start from.
type Files struct {
	// Root is the project's root, and Dir the folder of the file with the call.
	Root, Dir string
	Fence     source.Fence
	// Outer gives templates the functions that are not about files.
	Outer *hcl.EvalContext
	// Command, if set, serves command().
	Command func(dir string, argv []string) (cty.Value, error)

	depth int
}

// Abs resolves a path as it was written.
func (f Files) Abs(written cty.Value) string {
	return source.Resolve(f.Root, f.Dir, written.AsString()).Abs(f.Root)
}

// Readable is Abs for a path that is about to be read.
func (f Files) Readable(written cty.Value) (string, error) {
	abs := f.Abs(written)
	if err := f.Fence.Check(abs); err != nil {
		return "", function.NewArgError(0, err)
	}
	return abs, nil
}

// Table returns the functions.
func (f Files) Table() Table {
	vars := function.Parameter{Name: "vars", Type: cty.DynamicPseudoType, AllowMarked: true}
	t := Table{
		"abspath": Define(cty.String, func(args []cty.Value) (cty.Value, error) {
			return cty.StringVal(f.Abs(args[0])), nil
		}, Text("path")),
		"pathexpand": textFunc(infallible(func(p string) string {
			if p == "" || p[0] != '~' {
				return p
			}
			return source.Path(p).Abs(f.Root)
		})),
		"file": f.fileFunction("file", func(written cty.Value) (string, error) {
			text, err := f.text(written)
			return string(text), err
		}),
		"findup":         DefineVariadic(cty.String, f.findUp, Text("dir"), Text("name"), Text("fallback")),
		"relpath":        Define(cty.String, f.relPath, Text("from"), Text("to")),
		"fileexists":     Define(cty.Bool, f.exists, Text("path")),
		"fileset":        Define(cty.Set(cty.String), f.set, Text("path"), Text("pattern")),
		"filebase64":     f.fileFunction("filebase64", f.base64),
		"jinjafile":      Define(cty.String, f.jinjaFile, Text("path"), vars),
		"templatefile":   Define(cty.DynamicPseudoType, f.templateFile, Text("path"), vars),
		"templatestring": Define(cty.DynamicPseudoType, f.templateString, Text("template"), vars),
	}
	for name, d := range digests {
		t["file"+name] = f.fileFunction("file"+name, func(written cty.Value) (string, error) {
			return f.digest(d, written)
		})
	}
	if f.Command != nil {
		t["command"], t["commandin"] = f.command(), f.commandIn()
	}
	return t
}

func (f Files) display(written cty.Value) string { return source.Rel(f.Root, f.Abs(written)).Display() }

func (f Files) read(written cty.Value) ([]byte, error) {
	abs, err := f.Readable(written)
	if err != nil {
		return nil, err
	}
	data, err := textfile.ReadRaw(abs, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, function.NewArgErrorf(0, "there is no file %s; a path is relative to the file that holds the call, or to the root if it starts with //",
			f.display(written))
	}
	return data, err
}

// text keeps a UTF-8 file byte for byte, as Terraform does, and converts UTF-16.
func (f Files) text(written cty.Value) ([]byte, error) {
	data, err := f.read(written)
	if err != nil || utf8.Valid(data) {
		return data, err
	}
	data, err = textfile.Clean(data)
	if err != nil {
		return nil, function.NewArgErrorf(0, "%s: %v, or read it with filebase64", f.display(written), err)
	}
	return data, nil
}

func (f Files) base64(written cty.Value) (string, error) {
	data, err := f.read(written)
	return base64.StdEncoding.EncodeToString(data), err
}

// digest streams a regular file, which may be of any size.
func (f Files) digest(d digest, written cty.Value) (string, error) {
	abs, err := f.Readable(written)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(abs); err != nil || !info.Mode().IsRegular() {
		// read explains a missing file, and sets a limit on a device that never ends.
		data, err := f.read(written)
		if err != nil {
			return "", err
		}
		return d.of(bytes.NewReader(data))
	}
	file, err := os.Open(abs)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return d.of(file)
}

func (f Files) exists(args []cty.Value) (cty.Value, error) {
	abs, err := f.Readable(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	info, err := os.Stat(abs)
	if errors.Is(err, fs.ErrNotExist) {
		return cty.False, nil
	}
	if err == nil && info.IsDir() {
		err = function.NewArgErrorf(0, "%s is a folder, not a file", f.display(args[0]))
	}
	return cty.True, err
}

// findUp looks for a name in each folder above one, the nearest first.
func (f Files) findUp(args []cty.Value) (cty.Value, error) {
	if len(args) > 3 {
		return cty.NilVal, errors.New("findup takes a folder, a name and perhaps a fallback")
	}
	for dir := f.Abs(args[0]); dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		found := filepath.Join(dir, args[1].AsString())
		if f.Fence.Check(found) == nil && source.Exists(found) {
			return cty.StringVal(found), nil
		}
	}
	if len(args) == 3 {
		return args[2], nil
	}
	return cty.NilVal, function.NewArgErrorf(1, "no folder above %s has %s", f.display(args[0]), args[1].AsString())
}

func (f Files) relPath(args []cty.Value) (cty.Value, error) {
	rel, err := filepath.Rel(f.Abs(args[0]), f.Abs(args[1]))
	return cty.StringVal(rel), err
}

func (f Files) set(args []cty.Value) (cty.Value, error) {
	base, pattern := doublestar.SplitPattern(path.Clean(args[1].AsString()))
	dir := filepath.Join(f.Abs(args[0]), base)
	if err := f.Fence.Check(dir); err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	names, err := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly())
	if err != nil || len(names) == 0 {
		return cty.SetValEmpty(cty.String), err
	}
	found := make([]cty.Value, len(names))
	for i, name := range names {
		found[i] = cty.StringVal(path.Join(base, name))
	}
	return cty.SetVal(found), nil
}
