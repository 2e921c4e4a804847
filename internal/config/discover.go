package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/textfile"
)

// ErrNoProject means that no folder at or above the given one is a root.
var ErrNoProject = errors.New("no project here")

var projectHeader = regexp.MustCompile(`(?m)^[ \t]*project\b[^=\n]*\{`)

// FindRoot returns the nearest folder, from dir upward, whose corbel.hcl has a
// project block, and the path of dir from there.
func FindRoot(dir string) (root, folder string, err error) {
	dir, err = filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	for root = dir; ; root = filepath.Dir(root) {
		found, err := IsRoot(root)
		if err != nil {
			return "", "", err
		}
		if found {
			return root, strings.Trim(dir[len(root):], "/"), nil
		}
		if root == filepath.Dir(root) {
			return "", "", fmt.Errorf("%w: neither %s nor a folder above it has a %s with a project block; `corbel init` starts one",
				ErrNoProject, dir, FileName)
		}
	}
}

// IsRoot reports whether a folder starts a project. A file with a syntax error
// still does, so that the error is what the user is told of.
func IsRoot(dir string) (bool, error) {
	src, err := textfile.Read(filepath.Join(dir, FileName), MaxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil || !projectHeader.Match(src) {
		return false, err
	}
	body, diags := ParseSyntax(src, FileName)
	if diags.HasErrors() {
		return true, nil
	}
	for _, block := range body.Blocks {
		if block.Type == "project" {
			return true, nil
		}
	}
	return false, nil
}

// IsConfigName reports whether a file of this name is read by itself.
func IsConfigName(name string) bool {
	return name == FileName || strings.HasSuffix(name, "."+FileName) && name[0] != '.'
}

func isPassedOver(folder string) bool { return folder[0] == '.' || folder == "node_modules" }

// walk calls found for each configuration file at or below dir, parents first.
// It passes over hidden folders and node_modules, and follows no link to a folder.
func walk(root, dir string, found func(name string)) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !e.IsDir() && IsConfigName(e.Name()) {
			found(path.Join(dir, e.Name()))
		}
	}
	for _, e := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return !e.IsDir() || isPassedOver(e.Name())
	}) {
		err = errors.Join(err, walk(root, path.Join(dir, e.Name()), found))
	}
	return err
}
