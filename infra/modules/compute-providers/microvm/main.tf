data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  region = data.aws_region.current.region

  # What Lambda itself provides has `aws` in place of an account.
  managed         = "arn:${data.aws_partition.current.partition}:lambda:${local.region}:aws"
  no_ingress      = "${local.managed}:network-connector:aws-network-connector:NO_INGRESS"
  internet_egress = "${local.managed}:network-connector:aws-network-connector:INTERNET_EGRESS"

  own_tags = { "tfleet:fleet" = var.prefix }
  tags     = merge(var.tags, var.settings.tags, local.own_tags)

  pool_images = {
    for name, pool in var.pools : name => pool.image == null ? local.built_images[pool.memory] : pool.image
  }
  image_arns = distinct(values(local.pool_images)[*].arn)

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
