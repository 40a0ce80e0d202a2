# Stand-ins for a network and its subnets: a local module, for_each, and edges in the graph.

terraform {
  required_version = ">= 1.5"
}

variable "zones" {
  description = "One subnet is made for each."
  type        = list(string)
  default     = ["a", "b"]
}

module "name" {
  source = "../modules/name"
  parts  = ["Demo", "Network"]
}

resource "terraform_data" "network" {
  input = { name = module.name.name, cidr = "192.0.2.0/24" }
}

resource "terraform_data" "subnet" {
  for_each = { for index, zone in var.zones : zone => index }
  input    = cidrsubnet(terraform_data.network.input.cidr, 4, each.value)
}

output "subnets" {
  description = "Each zone's addresses."
  value       = { for zone, subnet in terraform_data.subnet : zone => subnet.output }
}
