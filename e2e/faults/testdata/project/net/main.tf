variable "token" { sensitive = true }
variable "size" { type = number }

# Each resource tells the journal of itself. The padding makes the state take
# another block of the disk for each.
resource "terraform_data" "part" {
  count = var.size
  input = { token = var.token, padding = format("%02500d", count.index) }

  provisioner "local-exec" {
    command = "echo made part${count.index} ${self.id} >>$WORLD/journal; sleep 0.${count.index % 3}; exec $PROJECT/once.sh $WORLD provisioner${count.index} ${self.id}"
  }
}

output "last" { value = terraform_data.part[var.size - 1].id }
output "token" {
  value     = var.token
  sensitive = true
}
