# The roles that a target account would hold. Here they are in the fleet's own.

locals {
  parameters = "arn:aws:ssm:*:${local.account}:parameter/*"
}

data "aws_iam_policy_document" "read_parameters" {
  statement {
    actions   = ["ssm:GetParameter", "ssm:GetParameters", "ssm:ListTagsForResource"]
    resources = [local.parameters]
  }

  statement {
    actions   = ["ssm:DescribeParameters"]
    resources = ["*"]
  }

  # As ReadOnlyAccess has it. The bucket's policy must keep this from the fleet's data.
  statement {
    actions   = ["s3:Get*", "s3:List*"]
    resources = ["*"]
  }
}

data "aws_iam_policy_document" "write_parameters" {
  statement {
    actions = [
      "ssm:AddTagsToResource",
      "ssm:DeleteParameter",
      "ssm:PutParameter",
      "ssm:RemoveTagsFromResource",
    ]
    resources = [local.parameters]
  }
}

module "roles" {
  source   = "../../infra/modules/target-roles"
  for_each = toset(["prod", "dns"])

  name  = each.key
  trust = { api_role = { arn = module.fleet.api_role.arn } }
  plan  = { policies = { read = data.aws_iam_policy_document.read_parameters.json } }

  apply = {
    policies = {
      read  = data.aws_iam_policy_document.read_parameters.json
      write = data.aws_iam_policy_document.write_parameters.json
    }
  }
}

data "aws_iam_policy_document" "trust_ec2_only" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["ec2.amazonaws.com"]
    }
  }
}

# Bound to a path, but does not trust the fleet.
resource "aws_iam_role" "broken" {
  name               = "broken"
  assume_role_policy = data.aws_iam_policy_document.trust_ec2_only.json
}
