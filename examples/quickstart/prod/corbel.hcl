include = ["//blueprints/service.hcl"]

vars {
  env      = "prod"
  cidr     = "10.0.0.0/16"
  replicas = 3
}
