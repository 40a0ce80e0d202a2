data "aws_caller_identity" "current" {}
data "aws_region" "current" {}

locals {
  account = data.aws_caller_identity.current.account_id
  region  = data.aws_region.current.region

  ec2 = {
    vpc_id         = aws_vpc.runners.id
    subnet_ids     = values(aws_subnet.runners)[*].id
    architecture   = "x86_64"
    instance_types = ["m6i.large", "m5.large"]
    ami            = { ssm_parameter = { arn = aws_ssm_parameter.ami.arn } }
  }

  # MiniStack runs any image. The shim takes this one's name for its pool's.
  microvm_image = "arn:aws:lambda:${local.region}:${local.account}:microvm-image:micro"
}

module "fleet" {
  source = "../../infra/modules/fleet"

  prefix    = var.harness.prefix
  artifacts = { dir = var.harness.dist }
  api       = { public_url = var.harness.api_url }
  jobs      = var.jobs
  cloud     = { replaces = ["tfe.example.test"] }

  compute_provider = { ec2 = { identity_key = var.harness.identity_key } }

  observability = {
    logs    = { level = var.log_level }
    metrics = { enabled = true }
  }

  pools = {
    default = {
      default          = true
      max              = 8
      env              = var.harness.endpoints
      shapes           = { instance_type = { allowed = ["m5.*"] }, disk_gib = { max = 100 } }
      compute_provider = { ec2 = local.ec2 }
    }

    external = {
      tags             = { provider = "external" }
      teams            = ["default"]
      compute_provider = { external = {} }
    }

    micro = {
      tags             = { provider = "microvm" }
      max              = 8
      env              = var.harness.endpoints
      compute_provider = { microvm = { image = { arn = local.microvm_image } } }
    }

    warm = {
      tags             = { pool = "warm" }
      warm             = var.warm ? 1 : 0
      env              = var.harness.endpoints
      compute_provider = { ec2 = local.ec2 }
    }
  }

  repositories = merge(
    { infra = { url = var.harness.repository, apply_refs = ["main"] } },
    { for url in var.gitea_repository[*] : "pulls" => { url = url, apply_refs = ["main"], forge = { kind = "gitea" } } },
  )

  role_bindings = [
    {
      repository = "infra"
      paths      = ["accounts/prod/**"]
      plan_role  = { arn = module.roles["prod"].plan_role.arn }
      apply_role = { arn = module.roles["prod"].apply_role.arn }
      region     = "us-east-1"

      profiles = {
        dns = {
          plan_role  = { arn = module.roles["dns"].plan_role.arn }
          apply_role = { arn = module.roles["dns"].apply_role.arn }
        }
      }
    },
    {
      repository = "infra"
      paths      = ["accounts/broken/**"]
      plan_role  = { arn = aws_iam_role.broken.arn }
      apply_role = { arn = aws_iam_role.broken.arn }
    },
    {
      repository = "infra"
      paths      = ["micro/**"]
      pool       = "micro"
    },
  ]
}
