locals {
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
  account   = data.aws_caller_identity.current.account_id

  bucket    = var.fleet.storage.bucket.arn
  functions = "arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.fleet.prefix}"

  blobs   = var.access.blobs
  secrets = var.access.secrets

  # One statement each, unless its list of resources is empty.
  grants = {
    GetBlobs = {
      actions   = ["s3:GetObject"]
      resources = [for prefix in local.blobs.get : "${local.bucket}/${prefix}/*"]
    }
    PutBlobs = {
      actions   = ["s3:PutObject"]
      resources = [for prefix in local.blobs.put : "${local.bucket}/${prefix}/*"]
    }
    DeleteBlobs = {
      actions   = ["s3:DeleteObject"]
      resources = [for prefix in local.blobs.delete : "${local.bucket}/${prefix}/*"]
    }
    ReadSecrets = {
      actions   = ["s3:GetObject"]
      resources = [for name in local.secrets.read : "${local.bucket}/secrets/${name}"]
    }
    WriteSecrets = {
      actions   = ["s3:PutObject", "s3:DeleteObject"]
      resources = [for name in local.secrets.write : "${local.bucket}/secrets/${name}"]
    }
    SendToQueue = {
      actions   = ["sqs:SendMessage"]
      resources = var.access.queue ? [var.fleet.queue.arn] : []
    }
    WakeFunctions = {
      actions   = ["lambda:InvokeFunction"]
      resources = [for name in var.access.wake : "${local.functions}-${name}"]
    }
  }
}

data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["lambda.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "this" {
  name                 = local.name
  description          = "The role of the function ${local.name}"
  path                 = var.fleet.iam.path
  permissions_boundary = one(var.fleet.iam.permissions_boundary[*].arn)
  assume_role_policy   = data.aws_iam_policy_document.trust.json
  tags                 = local.tags
}

data "aws_iam_policy_document" "access" {
  statement {
    sid       = "WriteLog"
    actions   = ["logs:CreateLogStream", "logs:PutLogEvents"]
    resources = ["${aws_cloudwatch_log_group.this.arn}:*"]
  }

  statement {
    sid       = "ReadConfig"
    actions   = ["s3:GetObjectVersion"]
    resources = ["${local.bucket}/${var.fleet.storage.config_key}"]
  }

  # A transaction needs no action of its own, only those of its items.
  statement {
    sid       = "UseTable"
    actions   = concat(["dynamodb:GetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem"], var.access.backups ? ["dynamodb:Scan"] : [])
    resources = [var.fleet.storage.table.arn]
  }

  # Whoever can write these items can make an admin token.
  dynamic "statement" {
    for_each = var.access.tokens ? [] : [1]

    content {
      sid       = "KeepAwayFromTokens"
      effect    = "Deny"
      actions   = ["dynamodb:*"]
      resources = [var.fleet.storage.table.arn]

      condition {
        test     = "ForAnyValue:StringLike"
        variable = "dynamodb:LeadingKeys"
        values   = ["tokens#*"]
      }
    }
  }

  dynamic "statement" {
    for_each = { for sid, grant in local.grants : sid => grant if length(grant.resources) > 0 }

    content {
      sid       = statement.key
      actions   = statement.value.actions
      resources = statement.value.resources
    }
  }

  dynamic "statement" {
    for_each = length(local.blobs.list) > 0 ? [1] : []

    content {
      sid       = "ListBlobs"
      actions   = ["s3:ListBucket"]
      resources = [local.bucket]

      dynamic "condition" {
        for_each = contains(local.blobs.list, "*") ? [] : [1]

        content {
          test     = "StringLike"
          variable = "s3:prefix"
          values   = [for prefix in local.blobs.list : "${prefix}/*"]
        }
      }
    }
  }

  dynamic "statement" {
    for_each = var.fleet.storage.kms_key[*]

    content {
      sid       = "UseStorageKey"
      actions   = concat(["kms:Decrypt"], var.access.queue || length(concat(local.blobs.put, local.secrets.write)) > 0 ? ["kms:GenerateDataKey"] : [])
      resources = [statement.value.arn]

      condition {
        test     = "StringEquals"
        variable = "kms:ViaService"
        values   = [for service in ["dynamodb", "s3", "sqs"] : "${service}.${local.region}.amazonaws.com"]
      }
    }
  }

  dynamic "statement" {
    for_each = local.lambda.kms_key[*]

    content {
      sid       = "DecryptEnvironment"
      actions   = ["kms:Decrypt"]
      resources = [statement.value.arn]

      condition {
        test     = "StringEquals"
        variable = "kms:EncryptionContext:aws:lambda:FunctionArn"
        values   = ["${local.functions}-${var.name}"]
      }
    }
  }

  # Lambda refuses a function whose role has these on less than every resource. The statement after
  # this one keeps them from the function's own code.
  dynamic "statement" {
    for_each = local.lambda.vpc[*]

    content {
      sid = "JoinVpc"
      actions = [
        "ec2:AssignPrivateIpAddresses",
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSubnets",
        "ec2:UnassignPrivateIpAddresses",
      ]
      resources = ["*"]
    }
  }

  dynamic "statement" {
    for_each = local.lambda.vpc[*]

    content {
      sid    = "LeaveInterfacesToLambda"
      effect = "Deny"
      actions = [
        "ec2:AssignPrivateIpAddresses",
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:UnassignPrivateIpAddresses",
      ]
      resources = ["*"]

      condition {
        test     = "ArnEquals"
        variable = "lambda:SourceFunctionArn"
        values   = ["${local.functions}-${var.name}"]
      }
    }
  }
}

resource "aws_iam_role_policy" "access" {
  name   = "access"
  role   = aws_iam_role.this.name
  policy = data.aws_iam_policy_document.access.json
}

resource "aws_iam_role_policy" "more" {
  for_each = var.policies

  name   = each.key
  role   = aws_iam_role.this.name
  policy = each.value
}
