output "environment" {
  description = "The environment variables that make a workspace's jobs use the roles."
  value = {
    TFC_AWS_PROVIDER_AUTH  = "true"
    TFC_AWS_PLAN_ROLE_ARN  = aws_iam_role.this["plan"].arn
    TFC_AWS_APPLY_ROLE_ARN = aws_iam_role.this["apply"].arn
  }
}

output "plan_role" {
  description = "The plan role's `arn` and `name`."
  value       = { arn = aws_iam_role.this["plan"].arn, name = aws_iam_role.this["plan"].name }
}

output "apply_role" {
  description = "The apply role's `arn` and `name`."
  value       = { arn = aws_iam_role.this["apply"].arn, name = aws_iam_role.this["apply"].name }
}

output "oidc_provider" {
  description = "The OIDC provider's `arn`, for the `oidc_provider` of another call in this account."
  value       = { arn = local.provider_arn }
}
