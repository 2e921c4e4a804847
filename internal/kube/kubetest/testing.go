package kubetest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

var shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Shared returns the one cluster of this test binary, starting it on first
// use. Tests keep apart by their names and namespaces. TestMain calls
// StopShared after m.Run.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		testenv.Tool(t, program)
	}
	shared.once.Do(func() { shared.cluster, shared.err = Launch() })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// StopShared stops the cluster of Shared, if one was started.
func StopShared() {
	if shared.cluster != nil {
		shared.cluster.Stop()
	}
}

// Request sends one request as the administrator.
func (c *Cluster) Request(method, path, contentType, body string) (code int, response []byte, err error) {
	req, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Authorization", "Bearer "+AdminToken)
	req.Header.Set("Content-Type", contentType)
	resp, err := c.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	response, err = io.ReadAll(resp.Body)
	return resp.StatusCode, response, err
}

func (c *Cluster) must(t testing.TB, method, path, contentType, body string) manifest.Fields {
	t.Helper()
	code, response, err := c.Request(method, path, contentType, body)
	if code == http.StatusNotFound && method == http.MethodGet {
		return nil
	}
	var fields manifest.Fields
	if err != nil || code >= 300 || manifest.DecodeJSON(response, &fields) != nil {
		t.Fatalf("%s %s: %d %s %v", method, path, code, response, err)
	}
	return fields
}

// Get returns the object at an API path, or nil if there is none.
func (c *Cluster) Get(t testing.TB, path string) manifest.Fields {
	t.Helper()
	return c.must(t, http.MethodGet, path, "", "")
}

// Apply applies YAML to an API path by force, as the field manager "someone-else".
func (c *Cluster) Apply(t testing.TB, path, yaml string) manifest.Fields {
	t.Helper()
	path += "?fieldManager=someone-else&force=true"
	return c.must(t, http.MethodPatch, path, "application/apply-patch+yaml", yaml)
}

// Patch sends a JSON merge patch to an API path, which may end in /status.
func (c *Cluster) Patch(t testing.TB, path, patch string) manifest.Fields {
	t.Helper()
	return c.must(t, http.MethodPatch, path+"?fieldManager=someone-else", "application/merge-patch+json", patch)
}

// Delete deletes the object at an API path.
func (c *Cluster) Delete(t testing.TB, path string) {
	t.Helper()
	c.must(t, http.MethodDelete, path, "", "")
}

// Main is the TestMain of a package that needs only Shared.
func Main(m *testing.M) {
	defer StopShared()
	m.Run()
}

// Namespace is the name of one that a test has to itself.
type Namespace string

var namespaces atomic.Int32

// NewNamespace makes a namespace.
func (c *Cluster) NewNamespace(t testing.TB) Namespace {
	t.Helper()
	ns := Namespace(fmt.Sprintf("ns%d", namespaces.Add(1)))
	c.Apply(t, ns.In("/api/v1/namespaces/NS"), ns.In("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}"))
	return ns
}

// In returns text with the namespace in place of each NS.
func (ns Namespace) In(text string) string { return strings.ReplaceAll(text, "NS", string(ns)) }
