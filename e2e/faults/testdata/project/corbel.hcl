vars {
  generation = 1
  # The stack that is given the timeout.
  hurried = ""
  timeout = "1h"
}

stack "exec" "seed" {
  apply             = ["./seed.sh", "seed-${var.generation}"]
  sensitive_outputs = ["token"]
  timeout           = var.hurried == "seed" ? var.timeout : null
}

stack "terraform" "net" {
  source  = "net"
  inputs  = { token = stack.seed.token, size = 3 * var.generation }
  timeout = var.hurried == "net" ? var.timeout : null
}

stack "exec" "guarded" {
  apply = ["./once.sh", env("WORLD"), "guarded-${var.generation}", stack.net.last]
  check = ["grep", "-q", "^done guarded-${var.generation} ", "${env("WORLD")}/journal"]
  env   = { TOKEN = stack.net.token }
}

stack "ssh" "hosts" {
  hosts      = { a = env("SSH_HOST"), b = env("SSH_HOST") }
  ssh_config = env("SSH_CONFIG")
  timeout    = var.hurried == "hosts" ? var.timeout : null

  step "first" {
    run = ["${project.root}/once.sh", env("WORLD"), "${host.name}.first-${var.generation}", stack.net.last]
    env = { TOKEN = stack.net.token }
  }
  step "second" {
    run = ["${project.root}/once.sh", env("WORLD"), "${host.name}.second-${var.generation}", stack.net.last]
    env = { TOKEN = stack.net.token }
  }
}
