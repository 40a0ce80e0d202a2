data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  region = data.aws_region.current.region

  # What Lambda itself provides has `aws` in place of an account.
  managed         = "arn:${data.aws_partition.current.partition}:lambda:${local.region}:aws"
  no_ingress      = "${local.managed}:network-connector:aws-network-connector:NO_INGRESS"
  internet_egress = "${local.managed}:network-connector:aws-network-connector:INTERNET_EGRESS"

  own_tags = { "tfleet:fleet" = var.prefix }
  tags     = merge(var.tags, var.settings.tags, local.own_tags)

  # By name, so that the config need not wait for a build, which in turn needs the config.
  image_of_size = {
    for size in [512, 1024, 2048, 4096, 8192] :
    size => "arn:${data.aws_partition.current.partition}:lambda:${local.region}:${data.aws_caller_identity.current.account_id}:microvm-image:${var.prefix}-${size}"
  }
  built_image_arns = [for size in local.sizes : local.image_of_size[size]]
  given_image_arns = flatten([for pool in var.pools : pool.image[*].arn])
  image_arns       = distinct(concat(local.built_image_arns, local.given_image_arns))

  # Builds get a group of their own, because any job can write to the runners'.
  log_groups = toset(concat(var.settings.logs ? ["runners"] : [], local.builds ? ["builds"] : []))
}

resource "aws_cloudwatch_log_group" "this" {
  for_each = local.log_groups

  name              = "/aws/lambda-microvms/${var.prefix}-${each.key}"
  retention_in_days = var.observability.logs.retention_in_days
  log_group_class   = var.observability.logs.class
  kms_key_id        = one(var.observability.logs.kms_key[*].arn)
  tags              = merge(var.tags, var.settings.tags, var.observability.logs.tags, local.own_tags)
}
