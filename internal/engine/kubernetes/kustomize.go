package kubernetes

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/source"
)

// kustomizing is held during a build, since kustomize keeps its schema in globals.
var kustomizing sync.Mutex

// recorder is the disk, with a note of each file that is read.
type recorder struct {
	filesys.FileSystem
	read []string
}

func (r *recorder) ReadFile(path string) ([]byte, error) {
	data, err := r.FileSystem.ReadFile(path)
	if err == nil {
		r.read = append(r.read, path)
	}
	return data, err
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
		return nil, read, st.Errorf([]string{"kustomize"}, "Kustomize failed", "%s: %s", folder.Display(), strings.ReplaceAll(err.Error(), root+"/", ""))
	}
	objects, err = manifest.Parse(folder.Display()+" (as built)", text)
	return objects, read, err
}

func build(disk filesys.FileSystem, folder string) (text []byte, err error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("kustomize cannot read it: %v", fault)
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, folder)
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}
