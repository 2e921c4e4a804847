project "composed" {}

stack "composition" "shop" {
  context     = env("KUBE_CONTEXT")
  script_file = "app.py"
  spec = {
    jobs     = 5
    password = sensitive(env("DB_PASSWORD"))
  }
}

stack "kubernetes" "announce" {
  context = env("KUBE_CONTEXT")
  manifests = [{
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "shop-address" }
    data       = { address = stack.shop.status.address }
  }]
}
