# Lambda checks a call about a MicroVM against the image that it came from.

data "aws_iam_policy_document" "launch" {
  statement {
    sid       = "RunOwnImages"
    actions   = ["lambda:RunMicrovm"]
    resources = local.image_arns
  }

  statement {
    sid       = "SeeBuilds"
    actions   = ["lambda:GetMicrovmImage"]
    resources = local.image_arns
  }

  # Every launch needs this, even with Lambda's own connectors. It is reported to be refused when
  # it is narrowed to their ARNs.
  statement {
    sid       = "PassConnectors"
    actions   = ["lambda:PassNetworkConnector"]
    resources = ["*"]
  }

  # RunMicrovm is reported not to match an iam:PassedToService condition.
  dynamic "statement" {
    for_each = var.settings.logs ? [1] : []

    content {
      sid       = "PassRunnerRole"
      actions   = ["iam:PassRole"]
      resources = [var.runner.role.arn]
    }
  }
}

data "aws_iam_policy_document" "reap" {
  # Lambda has no way to narrow a listing.
  statement {
    sid       = "ListMicrovms"
    actions   = ["lambda:ListMicrovms"]
    resources = ["*"]
  }

  # Of every size, since an image that is no longer wanted cannot go while it has a MicroVM.
  statement {
    sid       = "EndOwnMicrovms"
    actions   = ["lambda:GetMicrovm", "lambda:TerminateMicrovm"]
    resources = concat(values(local.image_of_size), local.given_image_arns)
  }
}

data "aws_iam_policy_document" "maintain" {
  statement {
    sid       = "ListBaseImages"
    actions   = ["lambda:ListManagedMicrovmImageVersions"]
    resources = ["*"]
  }

  statement {
    sid       = "ListVersions"
    actions   = ["lambda:ListMicrovmImageVersions"]
    resources = local.image_arns
  }

  dynamic "statement" {
    for_each = { for sid, grant in {
      Rebuild        = { actions = ["lambda:UpdateMicrovmImage", "lambda:DeleteMicrovmImageVersion"], resources = local.built_image_arns }
      PassBuildRole  = { actions = ["iam:PassRole"], resources = aws_iam_role.build[*].arn }
      PassConnectors = { actions = ["lambda:PassNetworkConnector"], resources = ["*"] }
    } : sid => grant if local.builds }

    content {
      sid       = statement.key
      actions   = statement.value.actions
      resources = statement.value.resources
    }
  }
}
