package kubernetes_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/kops/kopstest"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv"
)

const password = "c0rrect-h0rse-b4ttery"

func TestKopsClusterExample(t *testing.T) {
	testenv.Tool(t, "tofu")
	cluster, cloud, temp := kubetest.Shared(t), t.TempDir(), t.TempDir()
	p := newProject(t, "network:staging cluster:staging objects:staging network:prod cluster:prod objects:prod")
	testenv.CopyExample(t, "../../examples/kops-cluster", p.Dir)
	if err := os.MkdirAll(filepath.Join(cloud, "buckets", "example-kops-state"), 0o700); err != nil {
		t.Fatal(err)
	}
	p.Setenv("PATH="+kopstest.Install(t)+":"+os.Getenv("PATH"), "TMPDIR="+temp, "GORACE=atexit_sleep_ms=0",
		"DB_PASSWORD="+password, "STATE_PASSPHRASE=a long enough passphrase",
		kopstest.DirVar+"="+cloud, kopstest.KubeconfigVar+"="+cluster.KubeconfigFile)

	p.run("plan", 0, "changes deferred deferred changes deferred deferred")

	p.Setenv(kopstest.ValidationsVar + "=f")
	p.says(p.run("apply objects:staging --with-upstream --yes --var validate_timeout=3s", 1, "applied failed blocked"),
		"did not validate within 3s", "has not yet joined cluster")

	p.Setenv(kopstest.ValidationsVar + "=efp")
	p.says(p.run("apply --yes", 0, "unchanged applied applied applied applied applied"), "waiting for: machine", "the cluster is healthy")
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	for _, workspace := range []string{"staging", "prod"} {
		if got := manifest.Text(cluster.Get(t, "/api/v1/namespaces/shop-"+workspace+"/secrets/db"), "data", "password"); got != encoded {
			t.Fatalf("the Secret of %s holds %q", workspace, got)
		}
	}

	// Each reading of the kubeconfig differs, and that is no change.
	p.run("plan --detailed-exitcode", 0, "unchanged unchanged unchanged unchanged unchanged unchanged")
	p.run("apply --yes --changed", 0, "skipped skipped skipped skipped skipped skipped")

	p.Setenv("DB_PASSWORD=" + password + "-2")
	p.run("plan objects:prod --with-upstream --out rotate.plan", 0, "changes unchanged changes")
	p.run("apply --plan rotate.plan", 0, "applied unchanged applied")

	secrets := []string{password, encoded, kubetest.AdminToken}
	for _, dir := range []string{p.Dir, temp, proc.Getenv(p.Env, "HOME")} {
		if err := findSecrets(dir, secrets); err != nil {
			t.Error(err)
		}
	}

	p.run("destroy --yes", 0, "destroyed destroyed destroyed destroyed destroyed destroyed")
	if left, _ := filepath.Glob(filepath.Join(cloud, "buckets", "*", "*")); len(left) > 0 || cluster.Get(t, "/api/v1/namespaces/shop-prod") != nil {
		t.Errorf("the destroy left the namespace, or %v", left)
	}
	for _, secret := range secrets {
		if strings.Contains(p.Printed(), secret) {
			t.Errorf("corbel printed %s", secret)
		}
	}
}

func findSecrets(dir string, secrets []string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		for _, secret := range secrets {
			if bytes.Contains(data, []byte(secret)) {
				return fmt.Errorf("%s holds %s", path, secret)
			}
		}
		return err
	})
}
