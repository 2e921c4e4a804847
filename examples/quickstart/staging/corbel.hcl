include = ["//blueprints/service.hcl"]

vars {
  env  = "staging"
  cidr = "10.1.0.0/16"
}
