locals {
  storage_tags = merge(var.tags, var.storage.tags, local.own_tags)
  storage_key  = one(var.storage.kms_key[*].arn)

  table = { arn = aws_dynamodb_table.this.arn, name = aws_dynamodb_table.this.name }

  # The name comes by way of the versioning, so that nothing is written before that is on.
  bucket = { arn = aws_s3_bucket.this.arn, name = aws_s3_bucket_versioning.this.bucket }

  # How long a blob that the fleet has deleted can be brought back. Inputs hold secret variables.
  # States and configs are not listed, so all their versions are kept.
  days_to_undelete = { inputs = 1, cache = 1, checkpoints = 1, uploads = 1, bundles = 7, artifacts = 7, logs = 7, secrets = 30 }

  # All that the fleet writes. The rest is Terraform's, which whoever plans must be able to read.
  private_prefixes = ["secrets", "states", "checkpoints", "inputs", "artifacts", "bundles", "logs", "cache", "uploads"]

  iam_arn     = "arn:${data.aws_partition.current.partition}:iam::${data.aws_caller_identity.current.account_id}"
  fleet_roles = [for name in local.functions : "${local.iam_arn}:role${var.iam.path}${var.prefix}-${name}"]

  # A session's ARN has its role's name, but not the role's path.
  caller       = data.aws_caller_identity.current.arn
  caller_roles = flatten(regexall(":assumed-role/([^/]+)/", local.caller))
  deployer     = coalescelist(flatten([for name in local.caller_roles : formatlist("${local.iam_arn}:role/%s${name}", ["", "*/"])]), [local.caller])
}

# Remembered, so that access does not pass to whoever plans or applies next.
resource "terraform_data" "first_deployer" {
  input = local.deployer

  lifecycle {
    ignore_changes = [input]
  }
}

resource "aws_dynamodb_table" "this" {
  name                        = var.prefix
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  range_key                   = "sk"
  deletion_protection_enabled = !var.storage.allow_destroy
  tags                        = local.storage_tags

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  point_in_time_recovery {
    enabled = true
  }

  # Without this block the table is encrypted with a key that AWS owns, at no charge.
  dynamic "server_side_encryption" {
    for_each = var.storage.kms_key[*]

    content {
      enabled     = true
      kms_key_arn = server_side_encryption.value.arn
    }
  }

  # A destroy goes in reverse and stops at the protected table. So it never reaches these, and the
  # states are left versioned, encrypted and private, for the next apply to build on.
  depends_on = [aws_s3_bucket_versioning.this, aws_s3_bucket_policy.this]
}

resource "aws_s3_bucket" "this" {
  bucket        = "${var.prefix}-${data.aws_caller_identity.current.account_id}-${data.aws_region.current.region}"
  force_destroy = var.storage.allow_destroy
  tags          = local.storage_tags
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket                  = aws_s3_bucket.this.bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "this" {
  bucket = aws_s3_bucket.this.bucket

  rule {
    bucket_key_enabled = var.storage.kms_key != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = var.storage.kms_key == null ? "AES256" : "aws:kms"
      kms_master_key_id = local.storage_key
    }
  }
}

resource "aws_s3_bucket_versioning" "this" {
  bucket = aws_s3_bucket_server_side_encryption_configuration.this.bucket

  versioning_configuration {
    status = "Enabled"
  }
}

data "aws_iam_policy_document" "bucket" {
  statement {
    sid       = "TlsOnly"
    effect    = "Deny"
    actions   = ["s3:*"]
    resources = [aws_s3_bucket.this.arn, "${aws_s3_bucket.this.arn}/*"]

    principals {
      type        = "*"
      identifiers = ["*"]
    }

    condition {
      test     = "Bool"
      variable = "aws:SecureTransport"
      values   = ["false"]
    }
  }

  # A deny, since managed policies such as ReadOnlyAccess allow reading every bucket.
  statement {
    sid       = "FleetAndAdminsOnly"
    effect    = "Deny"
    actions   = ["s3:GetObject*", "s3:PutObject*"]
    resources = formatlist("${aws_s3_bucket.this.arn}/%s/*", local.private_prefixes)

    principals {
      type        = "*"
      identifiers = ["*"]
    }

    condition {
      test     = "ArnNotLike"
      variable = "aws:PrincipalArn"
      values   = concat(local.fleet_roles, ["${local.iam_arn}:root"], var.admins != null ? var.admins : terraform_data.first_deployer.output)
    }
  }

  # Whoever reads an identity key can sign in to every cloud that trusts the fleet.
  statement {
    sid       = "HideIdentityKeys"
    effect    = "Deny"
    actions   = ["s3:GetObject*"]
    resources = ["${aws_s3_bucket.this.arn}/secrets/identity-key*"]

    principals {
      type        = "*"
      identifiers = ["*"]
    }

    condition {
      test     = "ArnNotLike"
      variable = "aws:PrincipalArn"
      values   = formatlist("${local.iam_arn}:role${var.iam.path}${var.prefix}-%s", ["api", "housekeeping"])
    }
  }

  dynamic "statement" {
    for_each = var.storage.allow_destroy ? [] : [1]

    content {
      sid       = "KeepStates"
      effect    = "Deny"
      actions   = ["s3:DeleteObject", "s3:DeleteObjectVersion"]
      resources = ["${aws_s3_bucket.this.arn}/states/*"]

      principals {
        type        = "*"
        identifiers = ["*"]
      }
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  bucket = aws_s3_bucket_public_access_block.this.bucket
  policy = data.aws_iam_policy_document.bucket.json
}

resource "aws_s3_bucket_lifecycle_configuration" "this" {
  bucket = local.bucket.name

  dynamic "rule" {
    for_each = local.days_to_undelete

    content {
      id     = "forget-deleted-${rule.key}"
      status = "Enabled"

      filter {
        prefix = "${rule.key}/"
      }

      noncurrent_version_expiration {
        noncurrent_days = rule.value
      }

      expiration {
        expired_object_delete_marker = true
      }
    }
  }

  rule {
    id     = "abort-unfinished-uploads"
    status = "Enabled"

    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }
  }
}
