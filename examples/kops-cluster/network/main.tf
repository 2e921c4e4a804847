variable "cidr" {
  type = string
}

variable "nodes" {
  type = number
}

variable "db_password" {
  type      = string
  sensitive = true
}

locals {
  cluster_name = "${terraform.workspace}.k8s.local"
  zone         = "eu-west-1a"
}

# These two stand where aws_vpc and aws_subnet would, so that the example runs
# with no provider. As with those, their ids are known only after an apply.
resource "terraform_data" "vpc" {
  input = var.cidr
}

resource "terraform_data" "subnet" {
  input = cidrsubnet(var.cidr, 4, 0)
}

output "cluster_name" {
  value = local.cluster_name
}

# No timestamp() here: it is unknown in every plan, which would defer the cluster.
output "kops_manifest" {
  value = templatefile("${path.module}/cluster.yaml.tftpl", {
    name        = local.cluster_name
    zone        = local.zone
    nodes       = var.nodes
    vpc_id      = "vpc-${substr(terraform_data.vpc.id, 0, 8)}"
    vpc_cidr    = var.cidr
    subnet_id   = "subnet-${substr(terraform_data.subnet.id, 0, 8)}"
    subnet_cidr = terraform_data.subnet.input
  })
}

output "db_secret" {
  sensitive = true
  value = yamlencode({
    apiVersion = "v1"
    kind       = "Secret"
    metadata   = { name = "db" }
    stringData = { password = var.db_password }
  })
}
