# The api function may assume exactly the roles that the bindings name. They go into managed
# policies, since a role's inline policies share 10,240 characters and each managed one has 6,144.

locals {
  roles_per_policy  = 40
  policies_per_role = 10 # IAM's default quota.

  # Each mention of a role. How many there are is known at plan, even if the ARNs are not.
  role_mentions = flatten([
    for binding in var.role_bindings : [
      for holder in concat([binding], values(binding.profiles)) : [
        for role in concat(holder.plan_role[*], holder.apply_role[*]) : {
          arn = role.arn
          actions = join(" ", concat(
            ["sts:AssumeRole"],
            binding.source_identity ? ["sts:SetSourceIdentity"] : [],
            binding.session_tags ? ["sts:TagSession"] : [],
          ))
        }
      ]
    ]
  ])

  role_policy_count = min(ceil(length(local.role_mentions) / local.roles_per_policy), local.policies_per_role)

  # Bindings that share roles may need fewer policies than that. `element` then repeats one, because
  # a policy cannot be empty.
  role_chunks = chunklist(distinct(local.role_mentions), local.roles_per_policy)
}

data "aws_iam_policy_document" "assume_roles" {
  count = local.role_policy_count

  dynamic "statement" {
    for_each = { for role in element(local.role_chunks, count.index) : role.actions => role.arn... }

    content {
      actions   = split(" ", statement.key)
      resources = statement.value
    }
  }

  lifecycle {
    precondition {
      condition     = length(local.role_chunks) <= local.policies_per_role
      error_message = "role_bindings may name at most ${local.roles_per_policy * local.policies_per_role} roles, which is what one role's policies can hold."
    }

    # The rest of the 6,144 is for the statements around them.
    precondition {
      condition     = length(jsonencode(element(local.role_chunks, count.index)[*].arn)) <= 5600
      error_message = "role_bindings name roles whose ARNs are too long for an IAM policy: keep them under 137 characters on average."
    }
  }
}

resource "aws_iam_policy" "assume_roles" {
  count = local.role_policy_count

  name        = "${var.prefix}-api-assume-roles-${count.index + 1}"
  description = "Lets the API of ${var.prefix} give jobs the roles that they are bound to"
  path        = var.iam.path
  policy      = data.aws_iam_policy_document.assume_roles[count.index].json
  tags        = merge(var.tags, var.lambda.tags, local.own_tags)
}

resource "aws_iam_role_policy_attachment" "assume_roles" {
  count = local.role_policy_count

  role       = module.api.role.name
  policy_arn = aws_iam_policy.assume_roles[count.index].arn
}
