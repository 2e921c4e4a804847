# terraform_data stands where a real module has its instances, so that the
# example needs no provider and no cloud account.

variable "addresses" {
  type = list(string)
}

resource "terraform_data" "machine" {
  for_each = { for i, address in var.addresses : (i == 0 ? "server" : "agent${i}") => address }

  input            = each.value
  triggers_replace = each.value
}

locals {
  # A replaced machine has a new id, so corbel sets it up from the start.
  hosts = { for name, machine in terraform_data.machine : name => { address = machine.output, triggers = machine.id } }
}

output "servers" {
  value = { server = local.hosts["server"] }
}

output "agents" {
  value = { for name, host in local.hosts : name => host if name != "server" }
}
