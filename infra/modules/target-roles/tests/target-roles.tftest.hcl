run "by_default_only_the_api_role_is_trusted_and_nothing_is_granted" {
  variables {
    trust = { api_role = { arn = "arn:aws-us-gov:iam::222222222222:role/tfleet-api" } }
  }

  assert {
    condition = alltrue([
      for statement in [one(data.aws_iam_policy_document.trust.statement)] :
      statement.actions == toset(["sts:AssumeRole"]) &&
      one(one(statement.principals).identifiers) == "arn:aws-us-gov:iam::222222222222:root" &&
      one(statement.condition).test == "ArnEquals" && one(statement.condition).variable == "aws:PrincipalArn" &&
      one(one(statement.condition).values) == var.trust.api_role.arn
    ])
    error_message = "The roles trust more than the api role."
  }

  assert {
    condition = (
      output.plan_role.name == "tfleet-plan" && output.apply_role.name == "tfleet-apply" &&
      length(aws_iam_role_policy.this) + length(aws_iam_role_policy.state_backend) + length(aws_iam_role_policy_attachment.this) == 0
    )
    error_message = "The roles are misnamed, or have rights that nobody gave them."
  }
}

run "options_narrow_the_trust_and_only_apply_writes" {
  variables {
    tags  = { team = "platform" }
    iam   = { path = "/fleet/", permissions_boundary = { arn = "arn:aws-us-gov:iam::111111111111:policy/boundary" } }
    plan  = { policy_arns = { read = "arn:aws-us-gov:iam::aws:policy/ReadOnlyAccess" } }
    apply = { policies = { write = "{\"Statement\":[]}" } }

    trust = {
      api_role        = { arn = "arn:aws-us-gov:iam::222222222222:role/tfleet-api" }
      external_id     = "agreed"
      source_identity = true
      session_tags    = true
      repositories    = ["infra"]
    }

    state_backend = {
      bucket     = { arn = "arn:aws-us-gov:s3:::states" }
      keys       = ["prod/*"]
      lock_table = { arn = "arn:aws-us-gov:dynamodb:us-gov-west-1:111111111111:table/locks" }
      kms_key    = { arn = "arn:aws-us-gov:kms:us-gov-west-1:111111111111:key/states" }
    }
  }

  assert {
    condition = {
      for statement in data.aws_iam_policy_document.trust.statement :
      join(" ", sort(statement.actions)) => { for condition in statement.condition : condition.variable => one(condition.values) }
      } == {
      "sts:AssumeRole" = {
        "aws:PrincipalArn"                 = var.trust.api_role.arn
        "sts:ExternalId"                   = "agreed"
        "aws:RequestTag/tfleet:repository" = "infra"
      }
      "sts:SetSourceIdentity sts:TagSession" = { "aws:PrincipalArn" = var.trust.api_role.arn }
    }
    error_message = "The trust policy lacks an action or a condition."
  }

  assert {
    condition = toset(flatten(data.aws_iam_policy_document.state_backend["plan"].statement[*].actions)) == toset([
      "s3:ListBucket", "s3:GetObject", "dynamodb:DescribeTable", "dynamodb:GetItem", "kms:Decrypt",
    ])
    error_message = "The plan role can do more or less than read the state."
  }

  assert {
    condition = [
      for statement in data.aws_iam_policy_document.state_backend["apply"].statement :
      "${join(" ", sort(statement.actions))} on ${split(":", one(statement.resources))[5]}"
      ] == [
      "s3:ListBucket on states",
      "s3:GetObject s3:PutObject on states/prod/*",
      "s3:DeleteObject s3:GetObject s3:PutObject on states/prod/*.tflock",
      "dynamodb:DeleteItem dynamodb:DescribeTable dynamodb:GetItem dynamodb:PutItem on table/locks",
      "kms:Decrypt kms:Encrypt kms:GenerateDataKey on key/states",
    ]
    error_message = "The apply role must write and lock the state, and not delete it."
  }

  assert {
    condition = (
      values(aws_iam_role_policy_attachment.this)[*].role == ["tfleet-plan"] && values(aws_iam_role_policy.this)[*].role == ["tfleet-apply"] &&
      alltrue([for role in aws_iam_role.this : role.path == "/fleet/" && endswith(role.permissions_boundary, "/boundary") && role.tags.team == "platform"])
    )
    error_message = "A policy is on the wrong role, or a role lacks a setting."
  }
}
