# Delete this file after an apply, and the stack is an orphan: see `corbel destroy --orphans`.
stack "kubernetes" "banner" {
  kubeconfig = var.kubeconfig
  manifests = [{
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "shop-banner" }
    data       = { text = "Orders go to ${stack.queue.Arn}" }
  }]
}
