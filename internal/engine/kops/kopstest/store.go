package kopstest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/kube/manifest"
)

// cluster is what a state store holds.
type cluster struct {
	Cluster manifest.Fields
	Groups  map[string]manifest.Fields
	Keys    []string
}

func (c call) storeFile() (string, error) {
	bucket, isBucket := strings.CutPrefix(c.state, "s3://")
	if !isBucket {
		return filepath.Join(strings.TrimPrefix(c.state, "file://"), c.name+".json"), nil
	}
	dir := filepath.Join(c.dir, "buckets", bucket)
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("error reading cluster configuration %q: NoSuchBucket: bucket %q not found",
			c.name, bucket)
	}
	return filepath.Join(dir, c.name+".json"), nil
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return errors.Join(err, manifest.DecodeJSON(data, into))
}

func writeJSON(path string, v any) error {
	data, err := json.Marshal(v)
	return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}

func (c call) load() (*cluster, error) {
	path, err := c.storeFile()
	if err != nil {
		return nil, err
	}
	found := &cluster{Groups: map[string]manifest.Fields{}}
	return found, readJSON(path, found)
}

func (c call) save(stored *cluster) error {
	path, err := c.storeFile()
	if err != nil {
		return err
	}
	return writeJSON(path, stored)
}

func (c call) replace() error {
	text, err := os.ReadFile(c.file)
	if err != nil {
		return err
	}
	objects, err := manifest.Parse(c.file, text)
	if err != nil {
		return err
	}
	stored, err := c.load()
	if err != nil {
		return err
	}
	for _, o := range objects {
		if manifest.Get(o.Fields, "metadata", "creationTimestamp") == nil {
			manifest.Set(o.Fields, time.Now().Format(time.RFC3339Nano), "metadata", "creationTimestamp")
		}
		// kops drops the fields that it does not know.
		delete(manifest.Map(o.Fields, "spec"), "unknownField")
		switch {
		case o.Kind() == "Cluster" && stored.Cluster == nil && !c.force:
			return fmt.Errorf("cluster %s does not exist (try adding --force flag)", o.Name())
		case o.Kind() == "Cluster":
			if stored.Cluster == nil && manifest.Get(o.Fields, "spec", "nonMasqueradeCIDR") == nil {
				manifest.Set(o.Fields, "100.64.0.0/10", "spec", "nonMasqueradeCIDR")
			}
			if manifest.Get(o.Fields, "spec", "configBase") == nil {
				manifest.Set(o.Fields, c.state+"/"+c.name, "spec", "configBase")
			}
			stored.Cluster = o.Fields
		case stored.Cluster == nil || manifest.Text(o.Fields, "metadata", "labels", "kops.k8s.io/cluster") != c.name:
			return fmt.Errorf("cluster %q not found",
				manifest.Text(o.Fields, "metadata", "labels", "kops.k8s.io/cluster"))
		case o.Kind() == "InstanceGroup":
			stored.Groups[o.Name()] = o.Fields
		case manifest.Text(stored.Cluster, "spec", "configBase") != c.state+"/"+c.name:
			return errors.New("the stand-in was about to write an SSH key into another store, by way of configBase")
		default:
			stored.Keys = append(stored.Keys, manifest.Text(o.Fields, "spec", "publicKey"))
		}
	}
	return c.save(stored)
}

func sayYAML(objects ...manifest.Fields) error {
	text, err := manifest.YAML(objects...)
	return errors.Join(err, say("%s", text))
}

func (c call) getCluster(stored *cluster) error { return sayYAML(stored.Cluster) }

func (stored *cluster) groupNames() []string { return slices.Sorted(maps.Keys(stored.Groups)) }

func (c call) getGroups(stored *cluster) error {
	if len(stored.Groups) == 0 {
		return errors.New("no InstanceGroup objects found")
	}
	var groups []manifest.Fields
	for _, name := range stored.groupNames() {
		groups = append(groups, stored.Groups[name])
	}
	return sayYAML(groups...)
}

func (c call) getKeys(stored *cluster) error {
	var keys []map[string]string
	for _, key := range stored.Keys {
		keys = append(keys, map[string]string{"publicKey": key})
	}
	return json.NewEncoder(os.Stdout).Encode(keys)
}
