project "shop" {}

vars {
  region   = "eu-west-1"
  replicas = 1
  tags     = { team = "platform", env = var.env } # each environment's folder sets var.env
}

# Every terraform stack gets these, if its module has the variable.
defaults "terraform" {
  inputs = { region = var.region, tags = var.tags }
}
