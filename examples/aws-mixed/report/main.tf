variable "queue_arns" {
  type = map(string)
}

resource "terraform_data" "policy" {
  input = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "sqs:SendMessage"
      Resource = values(var.queue_arns)
    }]
  })
}

output "policy" {
  description = "A policy that may send to the queues that CloudFormation made."
  value       = terraform_data.policy.output
}
