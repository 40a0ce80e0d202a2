# Memory is a property of the image, so there is one for each size that some pool needs built.

locals {
  sizes  = toset(flatten([for pool in var.pools : formatlist("%d", concat([pool.memory], pool.other_sizes)) if pool.image == null]))
  builds = length(local.sizes) > 0
  source = "${var.artifacts.dir}/arm64/microvm-image.zip"

  base_image         = "${local.managed}:microvm-image:${var.settings.base_image.name}"
  follows_base_image = var.settings.base_image.version == null

  built_images = {
    for size, stack in aws_cloudformation_stack.image :
    size => { arn = stack.outputs["Arn"], version = stack.outputs["Version"] }
  }
}

resource "aws_s3_object" "source" {
  count = local.builds ? 1 : 0

  bucket = var.storage.bucket.name
  key    = "images/${filesha256(local.source)}.zip" # A new key is what starts a build.
  source = local.source

  # An object takes ten tags at most.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  # A build that fails rolls back to the old source.
  lifecycle {
    create_before_destroy = true
  }
}

data "aws_iam_policy_document" "build_trust" {
  # Lambda tags the session, and is reported to send no aws:SourceAccount to test.
  statement {
    actions = ["sts:AssumeRole", "sts:TagSession"]

    principals {
      type        = "Service"
      identifiers = ["lambda.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "build" {
  count = local.builds ? 1 : 0

  name                 = "${var.prefix}-microvm-build"
  description          = "Builds the MicroVM images of ${var.prefix}"
  path                 = var.iam.path
  permissions_boundary = one(var.iam.permissions_boundary[*].arn)
  assume_role_policy   = data.aws_iam_policy_document.build_trust.json
  tags                 = local.tags
}

data "aws_iam_policy_document" "build" {
  count = local.builds ? 1 : 0

  statement {
    sid       = "ReadSource"
    actions   = ["s3:GetObject"]
    resources = ["${var.storage.bucket.arn}/images/*"]
  }

  # The group exists, but Lambda's documented build role may also create it.
  statement {
    sid       = "WriteLog"
    actions   = ["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"]
    resources = ["${aws_cloudwatch_log_group.this["builds"].arn}:*"]
  }

  dynamic "statement" {
    for_each = var.storage.kms_key[*]

    content {
      sid       = "DecryptSource"
      actions   = ["kms:Decrypt"]
      resources = [statement.value.arn]

      condition {
        test     = "StringEquals"
        variable = "kms:ViaService"
        values   = ["s3.${local.region}.amazonaws.com"]
      }
    }
  }
}

resource "aws_iam_role_policy" "build" {
  count = local.builds ? 1 : 0

  name   = "build"
  role   = aws_iam_role.build[0].name
  policy = data.aws_iam_policy_document.build[0].json
}

# CloudFormation must be given a version of the base image, and no data source lists them. This asks
# again whenever there is to be a build. Between applies, housekeeping follows new versions itself.
resource "aws_lambda_invocation" "base_version" {
  count = local.builds && local.follows_base_image ? 1 : 0

  function_name = var.housekeeping.name
  input         = jsonencode({ newest_version_of_base = local.base_image })
  triggers      = { build = sha256(jsonencode([filesha256(local.source), local.sizes, local.tags, var.iam.path])) }
}

# The AWS provider cannot make an image with hooks, and without them a MicroVM gets no launch data.
resource "aws_cloudformation_stack" "image" {
  for_each = local.sizes

  name = "${var.prefix}-microvm-${each.key}"
  tags = local.tags

  template_body = jsonencode({
    Resources = {
      Image = {
        Type = "AWS::Lambda::MicrovmImage"
        Properties = {
          # A new build is a new version under this name, so running MicroVMs stay the fleet's.
          Name                     = "${var.prefix}-${each.key}"
          Description              = "tfleet runners of ${var.prefix} with ${each.key} MiB"
          BaseImageArn             = local.base_image
          BaseImageVersion         = local.follows_base_image ? jsondecode(aws_lambda_invocation.base_version[0].result).version : var.settings.base_image.version
          BuildRoleArn             = aws_iam_role.build[0].arn
          CodeArtifact             = { Uri = "s3://${aws_s3_object.source[0].bucket}/${aws_s3_object.source[0].key}" }
          Logging                  = { CloudWatch = { LogGroup = aws_cloudwatch_log_group.this["builds"].name } }
          EgressNetworkConnectors  = [local.internet_egress]
          CpuConfigurations        = [{ Architecture = "ARM_64" }]
          Resources                = [{ MinimumMemoryInMiB = tonumber(each.key) }]
          AdditionalOsCapabilities = []
          EnvironmentVariables     = []
          Tags                     = [for key, value in local.tags : { Key = key, Value = value }]

          Hooks = {
            Port = 9000
            MicrovmImageHooks = {
              Ready                    = "ENABLED"
              ReadyTimeoutInSeconds    = 120
              Validate                 = "ENABLED"
              ValidateTimeoutInSeconds = 120
            }
            MicrovmHooks = {
              Run                       = "ENABLED"
              RunTimeoutInSeconds       = 60
              Terminate                 = "ENABLED"
              TerminateTimeoutInSeconds = 60 # The most that Lambda allows, to save the state in.
            }
          }
        }
      }
    }

    Outputs = {
      Arn     = { Value = { "Fn::GetAtt" = ["Image", "ImageArn"] } }
      Version = { Value = { "Fn::GetAtt" = ["Image", "LatestActiveImageVersion"] } }
    }
  })

  depends_on = [aws_iam_role_policy.build]
}
