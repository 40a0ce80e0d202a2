# A module outside the roots that use it, as in most repositories.

terraform {
  required_version = ">= 1.5"
}

variable "parts" {
  description = "The words of the name."
  type        = list(string)
}

output "name" {
  description = "The words in lower case, joined by dashes."
  value       = lower(join("-", var.parts))
}
