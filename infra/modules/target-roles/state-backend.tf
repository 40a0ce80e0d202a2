# A plan job takes no lock, so the plan role writes nothing.

locals {
  backend_roles = { for role in keys(local.roles) : role => { writes = role == "apply" } if var.state_backend != null }
}

data "aws_iam_policy_document" "state_backend" {
  for_each = local.backend_roles

  # The backend lists the bucket to find workspaces, and S3 answers 403 for a missing key without it.
  statement {
    sid       = "ListStates"
    actions   = ["s3:ListBucket"]
    resources = [var.state_backend.bucket.arn]
  }

  statement {
    sid       = "UseStates"
    actions   = concat(["s3:GetObject"], each.value.writes ? ["s3:PutObject"] : [])
    resources = formatlist("%s/%s", var.state_backend.bucket.arn, var.state_backend.keys)
  }

  dynamic "statement" {
    for_each = each.value.writes ? [1] : []

    content {
      sid       = "UseLockFiles"
      actions   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
      resources = formatlist("%s/%s.tflock", var.state_backend.bucket.arn, var.state_backend.keys)
    }
  }

  # The table also holds each state's digest, which a plan reads.
  dynamic "statement" {
    for_each = var.state_backend.lock_table[*]

    content {
      sid       = "UseLockTable"
      actions   = concat(["dynamodb:DescribeTable", "dynamodb:GetItem"], each.value.writes ? ["dynamodb:PutItem", "dynamodb:DeleteItem"] : [])
      resources = [statement.value.arn]
    }
  }

  dynamic "statement" {
    for_each = var.state_backend.kms_key[*]

    content {
      sid       = "UseKey"
      actions   = concat(["kms:Decrypt"], each.value.writes ? ["kms:Encrypt", "kms:GenerateDataKey"] : [])
      resources = [statement.value.arn]

      condition {
        test     = "StringLike"
        variable = "kms:ViaService"
        values   = ["s3.*.amazonaws.com", "dynamodb.*.amazonaws.com"]
      }
    }
  }
}

resource "aws_iam_role_policy" "state_backend" {
  for_each = local.backend_roles

  name   = "state-backend"
  role   = aws_iam_role.this[each.key].name
  policy = data.aws_iam_policy_document.state_backend[each.key].json
}
