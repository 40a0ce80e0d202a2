data "aws_partition" "current" {}

locals {
  iam = "arn:${data.aws_partition.current.partition}:iam:"

  # The names that the target-roles module gives by default.
  account_roles = {
    for name, account in var.accounts : name => {
      plan_role  = { arn = "${local.iam}:${account.id}:role/tfleet-plan" }
      apply_role = { arn = "${local.iam}:${account.id}:role/tfleet-apply" }
    }
  }
}

# The roles for the fleet's own account. Keep them narrow: ReadOnlyAccess here would let any branch
# read the fleet's admin token and all its states.
module "tooling_roles" {
  source = "../../modules/target-roles"

  trust = { api_role = module.fleet.api_role, source_identity = true }
  plan  = { policy_arns = { dns = "${local.iam}:aws:policy/AmazonRoute53ReadOnlyAccess" } }
  apply = { policy_arns = { dns = "${local.iam}:aws:policy/AmazonRoute53FullAccess" } }
}
