# terraform_data stands in for a real database and its generated password.

variable "network_id" {
  type = string
}

variable "subnet" {
  type = string
}

variable "replicas" {
  type    = number
  default = 1
}

variable "tags" {
  type    = map(string)
  default = {}
}

resource "terraform_data" "database" {
  input            = { replicas = var.replicas, tags = var.tags }
  triggers_replace = var.network_id
}

output "host" {
  value = cidrhost(var.subnet, 10)
}

output "password" {
  value     = substr(sha256(terraform_data.database.id), 0, 24)
  sensitive = true
}
