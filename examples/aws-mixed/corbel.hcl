project "aws-mixed" {}

vars {
  region = "eu-west-1"
  team   = "shop"
}

stack "terraform" "naming" {
  source = "./naming"
  inputs = { team = var.team }
}

stack "cloudformation" "queues" {
  template       = "./templates/queues.yaml.jinja"
  template_paths = ["./templates/lib"]
  region         = var.region
  options        = { queues = ["orders", "invoices"] }
  parameters     = { Prefix = stack.naming.prefix }
  tags           = { team = var.team }
}

stack "terraform" "report" {
  source = "./report"
  inputs = {
    queue_arns = {
      orders   = stack.queues.OrdersArn
      invoices = stack.queues.InvoicesArn
    }
  }
}
