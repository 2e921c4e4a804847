# One environment. staging/ and prod/ include it, and differ only in their vars.

stack "terraform" "network" {
  description = "The address space"
  source      = "//modules/network"
  inputs      = { cidr = var.cidr }
}

stack "terraform" "database" {
  description = "The shop's database"
  source      = "//modules/database"
  inputs = {
    network_id = stack.network.id # known only once the network exists
    subnet     = stack.network.subnets[0]
    replicas   = var.replicas
  }
}

stack "exec" "migrate" {
  description = "Brings the database's schema up to date"
  apply       = ["./migrate.sh"]
  destroy     = ["echo", "dropping the schema"]
  env = {
    DB_HOST     = stack.database.host
    DB_PASSWORD = stack.database.password
    ALLOW_FROM  = stack.network.cidr
  }
}
