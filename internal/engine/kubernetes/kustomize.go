package kubernetes

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// kustomizing is held during a build, since kustomize keeps its schema in globals.
var kustomizing sync.Mutex

// recorder is the disk, with a note of each file that is read.
type recorder struct {
	filesys.FileSystem
	read []string
	// suspects are the likely causes of a failure, which kustomize would not name.
	suspects []string
}

var textName = regexp.MustCompile(`^Kustomization$|\.(ya?ml|env)$`)

func (r *recorder) ReadFile(path string) ([]byte, error) {
	data, err := r.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r.read = append(r.read, path)
	// Any other file is a generator's data, whose bytes stay as they are.
	if !textName.MatchString(filepath.Base(path)) {
		return data, nil
	}
	clean, err := textfile.Clean(data)
	switch {
	case err != nil:
		r.suspects = append(r.suspects, fmt.Sprintf("%s: %v", path, err))
	case !utf8.Valid(data):
		data = clean // of UTF-16, kustomize would read the first document and drop the rest
	case textfile.HasTabIndent(string(data)) && filepath.Ext(path) != ".env":
		r.suspects = append(r.suspects, path+" has a line that is indented with a tab, which YAML does not allow")
	}
	return data, nil
}

// kustomize builds one folder. It returns the files that it read even if it fails.
func kustomize(st *engine.Stack, folder source.Path) (objects []manifest.Object, read []source.Path, err error) {
	root, err := filepath.EvalSymlinks(st.Root)
	if err != nil {
		return nil, nil, err
	}
	disk := &recorder{FileSystem: filesys.MakeFsOnDisk()}
	text, err := build(disk, st.Abs(folder))
	for _, path := range disk.read {
		// The clone of a remote base has been removed by now.
		if disk.Exists(path) {
			read = append(read, source.Rel(root, path))
		}
	}
	if err != nil {
		said := strings.Join(append([]string{err.Error()}, disk.suspects...), "\n")
		said = strings.ReplaceAll(said, root+"/", "")
		return nil, read, st.Errorf([]string{"kustomize"}, "Kustomize failed", "%s: %s", folder.Display(), said)
	}
	objects, err = manifest.Parse(folder.Display()+" (as built)", text)
	return objects, read, err
}

func build(disk filesys.FileSystem, folder string) (text []byte, err error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("kustomize cannot read the folder: %v", fault)
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, folder)
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}
