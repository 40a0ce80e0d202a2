# One pool of EC2 runners in the account's default VPC. The region and the credentials come from
# the environment.

provider "aws" {}

data "aws_vpc" "default" {
  default = true
}

data "aws_subnets" "default" {
  filter {
    name   = "vpc-id"
    values = [data.aws_vpc.default.id]
  }

  filter {
    name   = "default-for-az"
    values = ["true"]
  }
}

module "fleet" {
  source = "../../modules/fleet"

  artifacts = { dir = var.dist }

  pools = {
    default = {
      compute_provider = {
        ec2 = { vpc_id = data.aws_vpc.default.id, subnet_ids = sort(data.aws_subnets.default.ids) }
      }
    }
  }
}
