project "kops-cluster" {}

vars {
  state_store = env("KOPS_STATE_STORE", "s3://example-kops-state")

  workspaces = {
    staging = { cidr = "10.10.0.0/16", nodes = 2 }
    prod    = { cidr = "10.20.0.0/16", nodes = 4 }
  }

  validate_timeout = "15m"
}

stack "terraform" "network" {
  for_each  = var.workspaces
  source    = "network"
  binary    = "tofu"
  workspace = each.key

  inputs = {
    cidr        = each.value.cidr
    nodes       = each.value.nodes
    db_password = sensitive(env("DB_PASSWORD"))
  }

  # The state holds the rendered Secret, so OpenTofu is told to encrypt it.
  credentials = {
    TF_ENCRYPTION = <<-EOT
      key_provider "pbkdf2" "main" { passphrase = ${jsonencode(env("STATE_PASSPHRASE"))} }
      method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
      state { method = method.aes_gcm.main }
    EOT
  }
}

stack "kops" "cluster" {
  for_each         = var.workspaces
  name             = stack.network[each.key].cluster_name
  state            = var.state_store
  manifest         = stack.network[each.key].kops_manifest
  validate_timeout = var.validate_timeout
}

stack "kubernetes" "objects" {
  for_each   = var.workspaces
  kubeconfig = stack.cluster[each.key].kubeconfig
  namespace  = "shop-${each.key}"
  files      = ["k8s/*.yaml"]

  manifests = [
    { apiVersion = "v1", kind = "Namespace", metadata = { name = "shop-${each.key}" } },
    stack.network[each.key].db_secret,
  ]

  output "db_address" {
    object = "Service/db"
    path   = "spec.externalName"
  }
}
