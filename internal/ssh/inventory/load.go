package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iac/corbel/internal/textfile"
)

const maxFile = 10 << 20

var (
	yamlExtensions    = []string{".yml", ".yaml", ".json"}
	ignoredExtensions = []string{
		".pyc", ".pyo", ".swp", ".bak", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry", ".hcl",
	}
	// yamlStart tells a YAML file with no extension by its first line of content.
	yamlStart = regexp.MustCompile(`\A(?:[ \t]*(?:#.*)?\n)*(?:---|\{|[^\s\[=]+:(?:\s|\z))`)
)

// Sources returns the files and folders that an inventory is read from, some
// of which may not exist.
func Sources(path string) []string {
	if isFolder(path) {
		return []string{path}
	}
	return []string{
		path,
		filepath.Join(filepath.Dir(path), "group_vars"),
		filepath.Join(filepath.Dir(path), "host_vars"),
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Load reads an inventory file, or a folder of them, with the group_vars and
// host_vars that are beside the file or in the folder.
func Load(path string) (*Inventory, error) {
	inv, dir := newInventory(), path
	if !isFolder(path) {
		dir = filepath.Dir(path)
	}
	if err := inv.read(path); err != nil {
		return nil, err
	}
	for _, g := range inv.groupOrder {
		if err := inv.readVars(filepath.Join(dir, "group_vars"), g.name, g.fromFiles); err != nil {
			return nil, err
		}
	}
	for _, h := range inv.hostOrder {
		if err := inv.readVars(filepath.Join(dir, "host_vars"), h.Name, h.fromFiles); err != nil {
			return nil, err
		}
	}
	inv.finish()
	return inv, nil
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") }

// isInventoryName reports whether Ansible reads hosts from an entry of an inventory's folder.
func isInventoryName(name string) bool {
	if name == "group_vars" || name == "host_vars" || name == "vars_plugins" {
		return false
	}
	return !hidden(name) && !slices.Contains(ignoredExtensions, filepath.Ext(name))
}

func (inv *Inventory) read(path string) error {
	if isFolder(path) {
		entries, err := os.ReadDir(path)
		for _, e := range entries {
			name := e.Name()
			if err == nil && isInventoryName(name) {
				err = inv.read(filepath.Join(path, name))
			}
		}
		return err
	}
	text, err := readText(path)
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case err != nil:
		return err
	case bytes.HasPrefix(text, []byte("#!")):
		return fmt.Errorf("%s is an inventory script, which corbel does not run; %s", path, remedyDynamic)
	case isVault(text):
		return fmt.Errorf("%s is encrypted by Ansible Vault, which corbel does not open", path)
	case ext == ".toml":
		return fmt.Errorf("%s is TOML, which corbel does not read; %s", path, remedyDynamic)
	case slices.Contains(yamlExtensions, ext) || ext != ".ini" && yamlStart.Match(text):
		return inv.readYAML(path, text)
	}
	return inv.readINI(path, string(text))
}

const remedyDynamic = "save its hosts with `ansible-inventory --list --yaml`"

func readText(path string) ([]byte, error) {
	text, err := textfile.Read(path, maxFile)
	if err != nil && !strings.Contains(err.Error(), path) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return text, err
}

func isVault(text []byte) bool { return bytes.HasPrefix(text, []byte("$ANSIBLE_VAULT;")) }

// readVars reads the first of NAME (a file or a folder), NAME.yml, NAME.yaml and NAME.json.
func (inv *Inventory) readVars(dir, name string, into Vars) error {
	if strings.ContainsRune(name, '/') || strings.Trim(name, ".") == "" || !isFolder(dir) {
		return nil
	}
	for _, ext := range append([]string{""}, yamlExtensions...) {
		path := filepath.Join(dir, name+ext)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return inv.readVarsAt(path, into)
		}
	}
	return nil
}

func (inv *Inventory) readVarsAt(path string, into Vars) error {
	if isFolder(path) {
		entries, err := os.ReadDir(path)
		for _, e := range entries {
			ext := filepath.Ext(e.Name())
			if err == nil && !hidden(e.Name()) && (ext == "" || slices.Contains(yamlExtensions, ext)) {
				err = inv.readVarsAt(filepath.Join(path, e.Name()), into)
			}
		}
		return err
	}
	text, err := readText(path)
	if err != nil {
		return err
	}
	if isVault(text) {
		inv.Warnings = append(inv.Warnings, path+" is encrypted by Ansible Vault, so its variables are left out")
		return nil
	}
	file := inv.newYAMLFile(path)
	root, err := file.parse(text)
	if err != nil {
		return err
	}
	vars, err := file.vars(root)
	maps.Copy(into, vars)
	return err
}
