# Runners on Lambda MicroVMs, which need no VPC. The region, from the environment, must be one that
# has them, and `dist` must hold the arm64 build. Runners are arm64, so each root's lock file needs
# the hashes for linux_arm64.

provider "aws" {}

module "fleet" {
  source = "../../modules/fleet"

  prefix    = "tfleet-microvm"
  artifacts = { dir = var.dist }

  # A new account's quota of MicroVM memory may hold only one or two of these at a time.
  pools = {
    default = {
      max              = 2
      compute_provider = { microvm = { memory = 2048 } }
    }

    # For `tfleet plan --tag size=small`. Each size is an image, and each image costs storage.
    small = {
      tags             = { size = "small" }
      max              = 2
      job_timeout      = "30m"
      compute_provider = { microvm = { memory = 1024 } }
    }
  }
}
