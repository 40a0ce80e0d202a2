data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  name   = "${var.fleet.prefix}-${var.name}"
  lambda = var.fleet.lambda
  zip    = "${var.fleet.artifacts.dir}/${local.lambda.architecture}/lambda.zip"

  own_tags = { "tfleet:fleet" = var.fleet.prefix }
  tags     = merge(var.fleet.tags, local.lambda.tags, local.own_tags)
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${local.name}"
  retention_in_days = var.fleet.logs.retention_in_days
  log_group_class   = var.fleet.logs.class
  kms_key_id        = one(var.fleet.logs.kms_key[*].arn)
  tags              = merge(var.fleet.tags, var.fleet.logs.tags, local.own_tags)
}

resource "aws_s3_object" "zip" {
  count = local.lambda.s3_bucket == null ? 0 : 1

  bucket      = local.lambda.s3_bucket.name
  key         = "${var.fleet.prefix}/${var.name}.zip"
  source      = local.zip
  source_hash = filesha256(local.zip)

  # An object takes ten tags at most.
  override_provider {
    default_tags {
      tags = {}
    }
  }
}

resource "aws_lambda_function" "this" {
  function_name = local.name
  description   = var.description
  role          = aws_iam_role.this.arn
  runtime       = "provided.al2023"
  handler       = "bootstrap"
  architectures = [local.lambda.architecture]

  filename         = local.lambda.s3_bucket == null ? local.zip : null
  s3_bucket        = one(aws_s3_object.zip[*].bucket)
  s3_key           = one(aws_s3_object.zip[*].key)
  source_code_hash = filebase64sha256(local.zip)

  timeout                        = var.timeout
  memory_size                    = lookup(local.lambda.memory, var.name, var.memory)
  reserved_concurrent_executions = lookup(local.lambda.reserved_concurrency, var.name, -1)
  kms_key_arn                    = one(local.lambda.kms_key[*].arn)
  tags                           = local.tags

  environment {
    variables = merge(var.environment, { TFLEET_FUNCTION = var.name })
  }

  # The functions write JSON and filter it themselves. Lambda's JSON format would filter it again,
  # and drop embedded metrics, which have no level.
  logging_config {
    log_format = "Text"
    log_group  = aws_cloudwatch_log_group.this.name
  }

  dynamic "vpc_config" {
    for_each = local.lambda.vpc[*]

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.access, aws_iam_role_policy.more]
}
