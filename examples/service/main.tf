# A rollout that takes a moment: a script beside the root, and a log to follow.

terraform {
  required_version = ">= 1.5"
}

variable "release" {
  description = "Changing it rolls the service out again."
  type        = string
  default     = "1.0"
}

resource "terraform_data" "rollout" {
  triggers_replace = var.release

  provisioner "local-exec" {
    command     = "${path.module}/roll-out.sh"
    environment = { RELEASE = var.release }
  }
}

output "release" {
  description = "The release that is running."
  value       = terraform_data.rollout.triggers_replace
}
