locals {
  ec2 = "arn:${local.partition}:ec2:${local.region}"

  # An instant fleet launches with its caller's rights, so it is checked as RunInstances too.
  launch_actions = ["ec2:CreateFleet", "ec2:RunInstances"]

  uses_spot = anytrue([for pool in var.pools : pool.spot != "never"])
}

data "aws_iam_policy_document" "launch" {
  statement {
    sid       = "UseOwnTemplates"
    actions   = local.launch_actions
    resources = ["${local.ec2}:${local.account}:launch-template/*"]

    condition {
      test     = "StringEquals"
      variable = "aws:ResourceTag/tfleet:fleet"
      values   = [var.prefix]
    }
  }

  # The image is whatever its parameter says at launch, and the rest do not exist yet.
  statement {
    sid       = "UseImageAndInterface"
    actions   = local.launch_actions
    resources = [for type in ["image", "snapshot", "network-interface", "spot-instances-request"] : "${local.ec2}:*:${type}/*"]
  }

  # Asking launches nothing: the next two statements decide where an instance can be.
  statement {
    sid       = "AskForNetwork"
    actions   = ["ec2:CreateFleet"]
    resources = ["${local.ec2}:*:subnet/*", "${local.ec2}:*:security-group/*"]
  }

  # By VPC, so that no launch is refused while a pool's subnets change. A shared VPC belongs to
  # another account.
  statement {
    sid       = "RunInOwnVpcs"
    actions   = ["ec2:RunInstances"]
    resources = ["${local.ec2}:*:subnet/*"]

    condition {
      test     = "ArnLike"
      variable = "ec2:Vpc"
      values   = formatlist("${local.ec2}:*:vpc/%s", distinct(values(var.pools)[*].vpc_id))
    }
  }

  statement {
    sid     = "RunInOwnGroups"
    actions = ["ec2:RunInstances"]
    resources = formatlist("${local.ec2}:*:security-group/%s", distinct(concat(
      values(aws_security_group.runner)[*].id,
      flatten(values(var.pools)[*].security_group_ids),
    )))
  }

  # Nothing can be launched that scale-down could not find and end.
  statement {
    sid       = "LaunchTagged"
    actions   = local.launch_actions
    resources = [for type in ["fleet", "instance", "volume"] : "${local.ec2}:${local.account}:${type}/*"]

    condition {
      test     = "StringEquals"
      variable = "aws:RequestTag/tfleet:fleet"
      values   = [var.prefix]
    }
  }

  # Only at launch, or the role could tag any instance into the fleet for scale-down to end.
  statement {
    sid     = "TagAtLaunch"
    actions = ["ec2:CreateTags"]
    resources = [
      for type in ["fleet", "instance", "volume", "network-interface", "spot-instances-request"] :
      "${local.ec2}:${local.account}:${type}/*"
    ]

    condition {
      test     = "StringEquals"
      variable = "ec2:CreateAction"
      values   = ["CreateFleet", "RunInstances"]
    }
  }

  statement {
    sid       = "ResolveImage"
    actions   = ["ssm:GetParameters"]
    resources = distinct(values(local.ami_parameters))
  }

  # Terraform does not own the role: it is the whole account's, and may exist already.
  dynamic "statement" {
    for_each = var.settings.create_spot_service_linked_role && local.uses_spot ? [1] : []

    content {
      sid       = "CreateSpotRole"
      actions   = ["iam:CreateServiceLinkedRole"]
      resources = ["arn:${local.partition}:iam::${local.account}:role/aws-service-role/spot.amazonaws.com/*"]

      condition {
        test     = "StringEquals"
        variable = "iam:AWSServiceName"
        values   = ["spot.amazonaws.com"]
      }
    }
  }

  dynamic "statement" {
    for_each = var.settings.attach_runner_role ? [1] : []

    content {
      sid       = "PassRunnerRole"
      actions   = ["iam:PassRole"]
      resources = [var.runner.role.arn]

      condition {
        test     = "StringEquals"
        variable = "iam:PassedToService"
        values   = distinct(["ec2.amazonaws.com", "ec2.${data.aws_partition.current.dns_suffix}"])
      }
    }
  }

  dynamic "statement" {
    for_each = var.settings.kms_key[*]

    content {
      sid       = "EncryptVolumes"
      actions   = ["kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo"]
      resources = [statement.value.arn]

      condition {
        test     = "StringEquals"
        variable = "kms:ViaService"
        values   = ["ec2.${local.region}.amazonaws.com"]
      }
    }
  }

  dynamic "statement" {
    for_each = var.settings.kms_key[*]

    content {
      sid       = "LetInstancesReadVolumes"
      actions   = ["kms:CreateGrant"]
      resources = [statement.value.arn]

      condition {
        test     = "Bool"
        variable = "kms:GrantIsForAWSResource"
        values   = ["true"]
      }
    }
  }
}

data "aws_iam_policy_document" "reap" {
  # EC2 has no way to narrow a listing.
  statement {
    sid       = "ListInstances"
    actions   = ["ec2:DescribeInstances"]
    resources = ["*"]
  }

  statement {
    sid       = "EndOwnInstances"
    actions   = ["ec2:TerminateInstances"]
    resources = ["${local.ec2}:${local.account}:instance/*"]

    condition {
      test     = "StringEquals"
      variable = "aws:ResourceTag/tfleet:fleet"
      values   = [var.prefix]
    }
  }
}
