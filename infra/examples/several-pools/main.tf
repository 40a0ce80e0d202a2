# A fleet in a tooling account that manages many others. Start from example.tfvars.

provider "aws" {}

locals {
  runners = merge(var.network, { setup_script = file("${path.module}/setup.sh") })
}

module "fleet" {
  source = "../../modules/fleet"

  prefix    = "platform"
  tags      = { team = "platform" }
  artifacts = { dir = var.dist }

  pools = {
    # Plans run on spot, and applies on demand.
    default = {
      max              = 20
      compute_provider = { ec2 = local.runners }
    }

    # For `tfleet plan --tag size=large`.
    large = {
      tags = { size = "large" }
      compute_provider = {
        ec2 = merge(local.runners, { instance_types = ["m6i.2xlarge", "m6a.2xlarge"], volume = { size = 100 } })
      }
    }

    # No tag can ask for this pool: only the bindings below send jobs here.
    production = {
      reserved         = true
      max              = 10
      compute_provider = { ec2 = merge(local.runners, { spot = "never" }) }
    }
  }

  repositories = {
    infra = { url = var.repository_url, apply_refs = ["main"] }
  }

  role_bindings = concat(
    # Each account's roots get that account's roles.
    [
      for name, account in var.accounts : {
        repository      = "infra"
        paths           = ["accounts/${name}/**"]
        pool            = account.production ? "production" : null
        plan_role       = local.account_roles[name].plan_role
        apply_role      = local.account_roles[name].apply_role
        source_identity = true
      }
    ],
    [
      # These roots span accounts, with a provider for each that says `profile = "shop-prod"`.
      {
        repository      = "infra"
        paths           = ["network/**"]
        pool            = "production"
        profiles        = local.account_roles
        source_identity = true
      },
      {
        repository      = "infra"
        paths           = ["tooling/**"]
        plan_role       = module.tooling_roles.plan_role
        apply_role      = module.tooling_roles.apply_role
        source_identity = true
      },
    ],
  )

  observability = {
    logs   = { retention_in_days = 90 }
    alarms = { actions = [aws_sns_topic.alarms.arn] }
  }
}

resource "aws_sns_topic" "alarms" {
  name = "platform-alarms"
}
