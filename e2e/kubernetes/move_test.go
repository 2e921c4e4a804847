package kubernetes_test

import (
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/kops/kopstest"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
)

func TestObjectMovesToANewStackThatAppliesLast(t *testing.T) {
	cluster, p := kubetest.Shared(t), newProject(t, "cluster old new")
	p.setenv("GORACE=atexit_sleep_ms=0", kopstest.DirVar+"="+t.TempDir(), kopstest.KubeconfigVar+"="+cluster.KubeconfigFile)
	base := `project "move" {}
stack "kops" "cluster" {
  binary   = "` + kopstest.Install(t) + `/kops"
  state    = "file://` + t.TempDir() + `"
  manifest = <<-EOT
    {apiVersion: kops/v1alpha2, kind: Cluster, metadata: {name: c.k8s.local}, spec: {}}
    ---
    {apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {name: nodes}, spec: {}}
  EOT
}
stack "kubernetes" "old" {
  kubeconfig = stack.cluster.kubeconfig
  files      = ["old.yaml"]
}
`
	const object, path = "{apiVersion: v1, kind: ConfigMap, metadata: {name: moves}}", "/api/v1/namespaces/default/configmaps/moves"
	p.write("corbel.hcl", base)
	p.write("old.yaml", object)
	p.run("apply --yes", 0, "applied applied")
	uid := manifest.Text(cluster.Get(t, path), "metadata", "uid")

	p.write("corbel.hcl", base+`stack "kubernetes" "new" {
  kubeconfig = stack.cluster.kubeconfig
  files      = ["new.yaml"]
  depends_on = [stack.old]
}`)
	p.write("old.yaml", "")
	p.write("new.yaml", object)
	p.run("apply --yes", 0, "unchanged applied applied")
	if now := manifest.Text(cluster.Get(t, path), "metadata", "uid"); now != uid || uid == "" {
		t.Fatalf("the object was %q and is now %q", uid, now)
	}
	p.run("plan --detailed-exitcode", 0, "unchanged unchanged unchanged")

	// An orphan's destroy leaves what a configured stack declares, applied or not.
	p.write("corbel.hcl", base+`stack "kubernetes" "renamed" {
  kubeconfig = stack.cluster.kubeconfig
  files      = ["new.yaml"]
}`)
	p.says(p.run("destroy --orphans --yes", 0, "destroyed"), "it is moving to renamed")
	p.run("apply --yes", 0, "unchanged unchanged")
	if now := manifest.Text(cluster.Get(t, path), "metadata", "uid"); now != uid {
		t.Fatalf("the object was %q and is now %q", uid, now)
	}
	p.run("destroy --yes", 0, "destroyed destroyed")
	if cluster.Get(t, path) != nil {
		t.Error("the destroy left the object")
	}
}
