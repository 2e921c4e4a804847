# terraform_data stands in for a real database and its generated password.

resource "terraform_data" "database" {}

output "name" {
  value = "shop-${substr(terraform_data.database.id, 0, 8)}"
}

output "password" {
  value     = substr(sha256(terraform_data.database.id), 0, 24)
  sensitive = true
}
