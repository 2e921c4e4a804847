project "fleet" {}

vars {
  # Three machines that `ssh` reaches. The first becomes the server.
  addresses = split(",", env("FLEET_HOSTS", "127.0.0.1,127.0.0.2,127.0.0.3"))
}

defaults "ssh" {
  ssh_config   = env("FLEET_SSH_CONFIG", null)
  boot_timeout = env("FLEET_BOOT_TIMEOUT", "0s") # "5m" for machines that have just been made
}

stack "terraform" "machines" {
  source = "./machines"
  inputs = { addresses = var.addresses }
}

stack "ssh" "server" {
  hosts = stack.machines.servers

  step "install" {
    upload {
      source = "./node"
      dest   = "~/fleet/${host.name}"
    }
  }
  step "init" {
    run     = "~/fleet/${host.name}/node init"
    creates = "~/fleet/${host.name}/token"
  }
  step "token" {
    read      = "cat ~/fleet/${host.name}/token"
    output    = "token"
    sensitive = true
  }
  step "remove" {
    run        = "rm -r ~/fleet/${host.name}"
    on_destroy = true
  }
}

stack "ssh" "agents" {
  hosts = stack.machines.agents

  step "install" {
    upload {
      source = "./node"
      dest   = "~/fleet/${host.name}"
    }
  }
  # It runs again only if the server's address or token changes.
  step "join" {
    run = "~/fleet/${host.name}/node join"
    env = {
      SERVER = stack.machines.servers["server"].address
      TOKEN  = stack.server.token["server"]
    }
  }
  step "status" {
    read   = "~/fleet/${host.name}/node status"
    output = "status"
  }
  step "leave" {
    run        = "rm -r ~/fleet/${host.name}"
    on_destroy = true
  }
}
