output "resources" {
  description = "The `lambda`, its `log_group` and its `role`, each with an `arn` and a `name`."
  value = {
    lambda    = { arn = aws_lambda_function.this.arn, name = aws_lambda_function.this.function_name }
    log_group = { arn = aws_cloudwatch_log_group.this.arn, name = aws_cloudwatch_log_group.this.name }
    role      = { arn = aws_iam_role.this.arn, name = aws_iam_role.this.name }
  }
}

output "role" {
  description = "`resources.role`, for callers that must not wait for the function."
  value       = { arn = aws_iam_role.this.arn, name = aws_iam_role.this.name }
}

output "url" {
  description = "The function URL without its last slash, or null if the function is not public."
  value       = one([for url in aws_lambda_function_url.this : trimsuffix(url.function_url, "/")])
}

output "code_hash" {
  description = "The hash of the deployed zip."
  value       = aws_lambda_function.this.source_code_hash
}

output "effective" {
  description = "What the function ended up with, for review and tests: its `environment`, its `events`, its `access` policy's statements by sid, and its further `policies`."
  value = {
    environment = aws_lambda_function.this.environment[0].variables
    events      = { for name, rule in aws_cloudwatch_event_rule.this : name => coalesce(rule.schedule_expression, rule.event_pattern) }
    access      = { for statement in data.aws_iam_policy_document.access.statement : statement.sid => statement }
    policies    = { for name, policy in aws_iam_role_policy.more : name => policy.policy }
  }
}
