variable "team" {
  type = string
}

resource "terraform_data" "deployment" {
  input = var.team
}

output "prefix" {
  description = "Known only once this has been applied."
  value       = "${var.team}-${substr(terraform_data.deployment.id, 0, 8)}"
}
