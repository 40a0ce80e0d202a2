data "aws_partition" "current" {}

locals {
  roles = { plan = var.plan, apply = var.apply }

  fleet_account = "arn:${data.aws_partition.current.partition}:iam::${split(":", var.trust.api_role.arn)[4]}:root"

  session_actions = concat(
    var.trust.source_identity ? ["sts:SetSourceIdentity"] : [],
    var.trust.session_tags ? ["sts:TagSession"] : [],
  )
}

# The principal is the fleet's account, narrowed to the api role by a condition. IAM would store a
# role principal by its id: the role would have to exist first, and a rebuilt fleet would be locked
# out of every account.
data "aws_iam_policy_document" "trust" {
  statement {
    sid     = "FleetMayAssume"
    actions = ["sts:AssumeRole"]

    principals {
      type        = "AWS"
      identifiers = [local.fleet_account]
    }

    condition {
      test     = "ArnEquals"
      variable = "aws:PrincipalArn"
      values   = [var.trust.api_role.arn]
    }

    dynamic "condition" {
      for_each = var.trust.external_id[*]

      content {
        test     = "StringEquals"
        variable = "sts:ExternalId"
        values   = [condition.value]
      }
    }

    dynamic "condition" {
      for_each = length(var.trust.repositories) > 0 ? [1] : []

      content {
        test     = "StringEquals"
        variable = "aws:RequestTag/tfleet:repository"
        values   = var.trust.repositories
      }
    }
  }

  # Apart, because not every condition above can be tested on these actions.
  dynamic "statement" {
    for_each = length(local.session_actions) > 0 ? [1] : []

    content {
      sid     = "FleetMayLabelSessions"
      actions = local.session_actions

      principals {
        type        = "AWS"
        identifiers = [local.fleet_account]
      }

      condition {
        test     = "ArnEquals"
        variable = "aws:PrincipalArn"
        values   = [var.trust.api_role.arn]
      }
    }
  }
}

resource "aws_iam_role" "this" {
  for_each = local.roles

  name                 = "${var.name}-${each.key}"
  description          = "For tfleet's ${each.key} jobs"
  path                 = var.iam.path
  permissions_boundary = one(var.iam.permissions_boundary[*].arn)
  assume_role_policy   = data.aws_iam_policy_document.trust.json
  tags                 = var.tags
}

resource "aws_iam_role_policy_attachment" "this" {
  for_each = merge([
    for role, grants in local.roles : { for name, arn in grants.policy_arns : "${role}/${name}" => { role = role, arn = arn } }
  ]...)

  role       = aws_iam_role.this[each.value.role].name
  policy_arn = each.value.arn
}

resource "aws_iam_role_policy" "this" {
  for_each = merge([
    for role, grants in local.roles : { for name, json in grants.policies : "${role}/${name}" => { role = role, name = name, json = json } }
  ]...)

  name   = each.value.name
  role   = aws_iam_role.this[each.value.role].name
  policy = each.value.json
}
