# Lambda checks a call about a MicroVM against the image that it came from.

data "aws_iam_policy_document" "launch" {
  statement {
    sid       = "RunOwnImages"
    actions   = ["lambda:RunMicrovm"]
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

  statement {
    sid       = "EndOwnMicrovms"
    actions   = ["lambda:GetMicrovm", "lambda:TerminateMicrovm"]
    resources = local.image_arns
  }
}
