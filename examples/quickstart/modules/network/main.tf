# terraform_data stands in for a real network: it needs no provider or account.

variable "cidr" {
  type        = string
  description = "The network's address range"
}

variable "region" {
  type = string
}

variable "tags" {
  type    = map(string)
  default = {}
}

resource "terraform_data" "network" {
  input            = { region = var.region, tags = var.tags }
  triggers_replace = var.cidr
}

output "id" {
  value = terraform_data.network.id
}

output "cidr" {
  value = var.cidr
}

output "subnets" {
  value = cidrsubnets(var.cidr, 8, 8)
}
