package kubernetes_test

import (
	"encoding/base64"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestPolyglotExample(t *testing.T) {
	for _, tool := range []string{"tofu", "pulumi", "pulumi-language-yaml"} {
		testenv.Tool(t, tool)
	}
	cluster, p := kubetest.Shared(t), newProject(t, "database service secret")
	testenv.CopyExample(t, "../../examples/polyglot", p.Dir)
	p.Setenv("KUBE_CONTEXT=test", "KUBECONFIG="+cluster.KubeconfigFile)
	p.run("plan", 0, "changes deferred deferred")
	p.run("apply --yes --verbose", 0, "applied applied applied")
	p.run("plan --verbose", 0, "unchanged unchanged unchanged")

	encoded := manifest.Text(cluster.Get(t, "/api/v1/namespaces/polyglot/secrets/service"), "data", "DATABASE_URL")
	url, _ := base64.StdEncoding.DecodeString(encoded)
	found := regexp.MustCompile(`^postgres://service:([0-9a-f]{24})@db.internal/service$`).FindSubmatch(url)
	if found == nil {
		t.Fatalf("the Secret holds %q", url)
	}
	secrets := []string{string(found[1]), encoded}
	pulumiState, _ := filepath.Glob(p.Dir + "/.corbel/state/polyglot-service-*")
	for _, path := range append(pulumiState, p.Dir+"/.corbel/work", p.Dir+"/.corbel/ledger.db") {
		if err := findSecrets(path, secrets); err != nil {
			t.Error(err)
		}
	}
	p.run("destroy --yes --verbose", 0, "destroyed destroyed destroyed")
	for _, secret := range secrets {
		if strings.Contains(p.Printed(), secret) {
			t.Errorf("the secret was printed:\n%s", p.Printed())
		}
	}
}
