locals {
  roles = { plan = var.plan, apply = var.apply }

  audience     = "aws.workload.identity"
  issuer_name  = trimprefix(var.trust.issuer, "https://")
  provider_arn = var.oidc_provider == null ? aws_iam_openid_connect_provider.this[0].arn : var.oidc_provider.arn

  # A second pattern covers what is below a directory, because `prod*` would also match `prod-test`.
  bound_places = flatten([
    for repository, dirs in var.trust.repositories : [
      for dir in dirs : formatlist("repository:%s:dir:%s", repository, dir == "." ? ["*"] : [dir, "${dir}/*"])
    ]
  ])

  # In IAM, `*` also matches `:`. But a pattern spells out every colon that a subject can have, so a
  # `*` cannot reach past its own part to change the phase.
  subjects = {
    for phase in keys(local.roles) : phase => concat(
      [
        for name, workspace in var.trust.workspaces : join(":", concat(
          ["team", var.trust.team, "workspace", name, "id", workspace.id, "phase", phase],
          workspace.repository == null ? [] : ["repository", workspace.repository, "dir", coalesce(workspace.dir, ".")],
        ))
      ],
      [for place in local.bound_places : "team:${var.trust.team}:workspace:*:id:*:phase:${phase}:${place}"],
    )
  }
}

resource "aws_iam_openid_connect_provider" "this" {
  count = var.oidc_provider == null ? 1 : 0

  url            = var.trust.issuer
  client_id_list = [local.audience]
  tags           = var.tags
}

data "aws_iam_policy_document" "trust" {
  for_each = local.roles

  statement {
    actions = ["sts:AssumeRoleWithWebIdentity"]

    principals {
      type        = "Federated"
      identifiers = [local.provider_arn]
    }

    condition {
      test     = "StringEquals"
      variable = "${local.issuer_name}:aud"
      values   = [local.audience]
    }

    condition {
      test     = "StringLike"
      variable = "${local.issuer_name}:sub"
      values   = local.subjects[each.key]
    }
  }
}

resource "aws_iam_role" "this" {
  for_each = local.roles

  name                 = "${var.name}-${each.key}"
  description          = "For tfleet's ${each.key} jobs"
  path                 = var.iam.path
  permissions_boundary = one(var.iam.permissions_boundary[*].arn)
  assume_role_policy   = data.aws_iam_policy_document.trust[each.key].json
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
