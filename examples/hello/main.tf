# The smallest root: it needs no provider and no network.

terraform {
  required_version = ">= 1.5"
}

variable "name" {
  description = "Who to greet."
  type        = string
  default     = "world"
}

resource "terraform_data" "greeting" {
  input = "Hello, ${var.name}!"
}

output "greeting" {
  description = "The greeting, as the state has it."
  value       = terraform_data.greeting.output
}
