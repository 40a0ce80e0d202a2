variable "dist" {
  description = "The directory that `make dist` fills."
  type        = string
  default     = "../../../dist"
}

variable "network" {
  description = "Where runners run. The subnets must be public, or else set `public_ip = false` on the pools."
  type        = object({ vpc_id = string, subnet_ids = list(string) })
}

variable "repository_url" {
  description = "The repository, whose roots are below accounts/NAME/, network/ and tooling/."
  type        = string
}

variable "accounts" {
  description = "The other accounts that the fleet manages, by name. Apply the target-roles module in each, as roles.tf does here."
  type        = map(object({ id = string, production = optional(bool, false) }))
}
