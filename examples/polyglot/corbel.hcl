project "polyglot" {}

vars {
  context = env("KUBE_CONTEXT")
}

stack "terraform" "database" {
  source = "database"
}

stack "pulumi" "service" {
  source = "service"
  config = {
    database = { host = stack.database.host, password = stack.database.password }
  }
}

stack "kubernetes" "secret" {
  context = var.context
  manifests = [
    { apiVersion = "v1", kind = "Namespace", metadata = { name = "polyglot" } },
    {
      apiVersion = "v1"
      kind       = "Secret"
      metadata   = { name = "service", namespace = "polyglot" }
      stringData = { DATABASE_URL = stack.service.url }
    },
  ]
}
