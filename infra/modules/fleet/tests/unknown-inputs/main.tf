# Gives every module each of its optional ARNs, and its network, as values that only an apply knows.
# The fleet and the target roles also refer to each other, which must make no cycle.

terraform {
  required_version = ">= 1.9"

  # Terraform passes the mock on only to a root that names the provider.
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

variable "artifacts" {
  description = "Passed on to the fleet."
  type        = object({ dir = string })
}

resource "terraform_data" "later" {}

locals {
  id   = terraform_data.later.id
  ids  = split(",", local.id) # Not even its length is known.
  some = { arn = local.id }
}

module "fleet" {
  source = "../.."

  artifacts = var.artifacts
  api       = { public_url = local.id }
  iam       = { permissions_boundary = local.some }
  storage   = { kms_key = local.some }
  ssm       = { kms_key = local.some }
  runner    = { role = local.some }

  lambda = {
    kms_key   = local.some
    s3_bucket = { name = local.id }
    vpc       = { subnet_ids = local.ids, security_group_ids = local.ids }
  }

  observability    = { logs = { kms_key = local.some }, alarms = { enabled = true, actions = local.ids } }
  compute_provider = { ec2 = { attach_runner_role = true, kms_key = local.some } }

  pools = {
    built = { compute_provider = { microvm = { egress_connector = local.some } } }
    given = { compute_provider = { microvm = { image = { arn = local.id, version = local.id } } } }

    instances = {
      warm = 1
      compute_provider = {
        ec2 = {
          vpc_id             = local.id
          subnet_ids         = local.ids
          security_group_ids = local.ids
          setup_script       = local.id
          ami                = { ssm_parameter = local.some }
        }
      }
    }
  }

  repositories = { infra = { url = local.id } }

  role_bindings = [{
    repository  = "infra"
    paths       = ["**"]
    plan_role   = module.roles.plan_role
    apply_role  = local.some
    external_id = local.id
    profiles    = { other = { plan_role = local.some } }
  }]
}

module "roles" {
  source = "../../../target-roles"

  trust         = { api_role = module.fleet.api_role, external_id = local.id }
  iam           = { permissions_boundary = local.some }
  plan          = { policy_arns = { read = local.id } }
  apply         = { policies = { write = local.id } }
  state_backend = { bucket = local.some, lock_table = local.some, kms_key = local.some }
}
