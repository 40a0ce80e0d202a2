output "plan_role" {
  description = "The plan role's `arn` and `name`, for a role binding's `plan_role`."
  value       = { arn = aws_iam_role.this["plan"].arn, name = aws_iam_role.this["plan"].name }
}

output "apply_role" {
  description = "The apply role's `arn` and `name`, for a role binding's `apply_role`."
  value       = { arn = aws_iam_role.this["apply"].arn, name = aws_iam_role.this["apply"].name }
}
