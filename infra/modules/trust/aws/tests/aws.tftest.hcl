# Plan and apply get different values, so that a mix-up shows.
override_resource {
  target = aws_iam_role.this["apply"]
  values = { arn = "arn:aws-us-gov:iam::111111111111:role/tfleet-apply" }
}

override_data {
  target = data.aws_iam_policy_document.trust["apply"]
  values = { json = "{\"Id\":\"apply\",\"Statement\":[]}" }
}

run "by_default_each_role_trusts_its_own_phase_and_nothing_is_granted" {
  variables {
    trust = { issuer = "https://tfleet.example.com", team = "payments", workspaces = { billing = { id = "3f9a1c0b7d2e" } } }
  }

  override_resource {
    target = aws_iam_openid_connect_provider.this
    values = { arn = "arn:aws-us-gov:iam::111111111111:oidc-provider/tfleet.example.com" }
  }

  assert {
    condition = alltrue([
      for phase in ["plan", "apply"] :
      { for condition in one(data.aws_iam_policy_document.trust[phase].statement).condition : "${condition.test} ${condition.variable}" => one(condition.values) } == {
        "StringEquals tfleet.example.com:aud" = "aws.workload.identity"
        "StringLike tfleet.example.com:sub"   = "team:payments:workspace:billing:id:3f9a1c0b7d2e:phase:${phase}"
      }
    ])
    error_message = "A role trusts another audience, workspace or phase."
  }

  assert {
    condition = alltrue([
      for document in data.aws_iam_policy_document.trust :
      one(document.statement).actions == toset(["sts:AssumeRoleWithWebIdentity"]) &&
      one(one(one(document.statement).principals).identifiers) == aws_iam_openid_connect_provider.this[0].arn
    ]) && one(aws_iam_openid_connect_provider.this[0].client_id_list) == "aws.workload.identity"
    error_message = "The roles do not trust the issuer's provider, or the provider takes another audience."
  }

  assert {
    condition     = [for phase, role in aws_iam_role.this : phase if strcontains(role.assume_role_policy, "apply")] == ["apply"]
    error_message = "A role has the other role's trust policy."
  }

  assert {
    condition     = length(aws_iam_role_policy.this) + length(aws_iam_role_policy_attachment.this) == 0
    error_message = "The roles have rights that nobody gave them."
  }
}

run "directories_are_trusted_through_an_existing_provider" {
  variables {
    oidc_provider = { arn = "arn:aws-us-gov:iam::111111111111:oidc-provider/example.com/tfleet" }
    plan          = { policy_arns = { read = "arn:aws-us-gov:iam::aws:policy/ReadOnlyAccess" } }
    apply         = { policies = { write = "{\"Statement\":[]}" } }

    trust = {
      issuer       = "https://example.com/tfleet"
      team         = "payments"
      workspaces   = { site = { id = "00000000000a", repository = "web" } }
      repositories = { infra = ["accounts/prod"], docs = ["."] }
    }
  }

  assert {
    condition = alltrue([
      for phase in ["plan", "apply"] :
      toset(one([for condition in one(data.aws_iam_policy_document.trust[phase].statement).condition : condition.values if condition.variable == "example.com/tfleet:sub"])) == toset([
        "team:payments:workspace:site:id:00000000000a:phase:${phase}:repository:web:dir:.",
        "team:payments:workspace:*:id:*:phase:${phase}:repository:docs:dir:*",
        "team:payments:workspace:*:id:*:phase:${phase}:repository:infra:dir:accounts/prod",
        "team:payments:workspace:*:id:*:phase:${phase}:repository:infra:dir:accounts/prod/*",
      ])
    ])
    error_message = "A role trusts more or less than the workspace and the directories."
  }

  assert {
    condition     = length(aws_iam_openid_connect_provider.this) == 0 && output.oidc_provider.arn == var.oidc_provider.arn
    error_message = "The existing provider is not used."
  }

  assert {
    condition     = values(aws_iam_role_policy_attachment.this)[*].role == ["tfleet-plan"] && values(aws_iam_role_policy.this)[*].role == ["tfleet-apply"]
    error_message = "A policy is on the wrong role."
  }

  assert {
    condition     = output.environment == { TFC_AWS_PROVIDER_AUTH = "true", TFC_AWS_PLAN_ROLE_ARN = output.plan_role.arn, TFC_AWS_APPLY_ROLE_ARN = output.apply_role.arn }
    error_message = "The environment is not what a job reads."
  }
}
