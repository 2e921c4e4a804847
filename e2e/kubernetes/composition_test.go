package kubernetes_test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestCompositionExample(t *testing.T) {
	cluster, p := kubetest.Shared(t), newProject(t, "shop announce")
	testenv.CopyExample(t, "../../examples/composition", p.Dir)
	p.Write("kubeconfig", cluster.Kubeconfig(kubetest.AdminToken))
	p.Setenv("KUBECONFIG="+filepath.Join(p.Dir, "kubeconfig"), "KUBE_CONTEXT=test", "DB_PASSWORD=pa55word-of-the-shop")
	const namespace = "/api/v1/namespaces/default/"

	p.says(p.run("plan", 0, "changes deferred"), "waits for quota.status.hard['count/jobs.batch'], service.spec.clusterIP", "the output connection.url waits for")

	// This cluster runs no quota controller, so the test writes the quota's status.
	go func() {
		for t.Context().Err() == nil {
			code, _, _ := cluster.Request(http.MethodPatch, namespace+"resourcequotas/shop/status", "application/merge-patch+json",
				`{"status": {"hard": {"count/jobs.batch": "5"}, "used": {"count/jobs.batch": "0"}}}`)
			if code == http.StatusOK {
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	}()
	p.run("apply --yes", 0, "applied applied")
	address := manifest.Text(cluster.Get(t, namespace+"services/shop-db"), "spec", "clusterIP") + ":5432"
	settings := manifest.Map(cluster.Get(t, namespace+"configmaps/shop-settings"), "data")
	if settings["DATABASE"] != address || settings["MAX_JOBS"] != "5" || manifest.Text(cluster.Get(t, namespace+"configmaps/shop-address"), "data", "address") != address {
		t.Errorf("the address is %s, and the settings are %v", address, settings)
	}
	p.run("plan --detailed-exitcode", 0, "unchanged unchanged")
	masked, _ := p.Run(0, "output", "shop", "--json")
	p.says(masked, `"connection":"(sensitive)"`, address)
	if strings.Contains(p.Printed(), "pa55word") {
		t.Errorf("the password was printed:\n%s", p.Printed())
	}
	shown, _ := p.Run(0, "output", "shop", "connection", "--show-sensitive", "--json")
	p.says(shown, "postgres://shop:pa55word-of-the-shop@"+address)

	p.run("destroy --yes", 0, "destroyed destroyed")
	for _, path := range []string{"configmaps/shop-settings", "services/shop-db", "resourcequotas/shop"} {
		if cluster.Get(t, namespace+path) != nil {
			t.Errorf("%s is left", path)
		}
	}
	if secrets := manifest.List(cluster.Get(t, namespace+"secrets"), "items"); slices.ContainsFunc(secrets, func(s any) bool {
		return strings.HasPrefix(manifest.Text(s, "metadata", "name"), "corbel-composed")
	}) {
		t.Error("the record is left")
	}
}
