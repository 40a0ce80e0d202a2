resource "aws_lambda_function_url" "this" {
  count = var.public ? 1 : 0

  function_name      = aws_lambda_function.this.function_name
  authorization_type = "NONE"
}

# A URL answers 403 unless the caller has both of the next two permissions.
resource "aws_lambda_permission" "url" {
  count = var.public ? 1 : 0

  statement_id           = "AnyoneMayCallTheUrl"
  function_name          = aws_lambda_function_url.this[0].function_name
  principal              = "*"
  action                 = "lambda:InvokeFunctionUrl"
  function_url_auth_type = "NONE"
}

resource "aws_lambda_permission" "invoke_through_url" {
  count = var.public ? 1 : 0

  statement_id             = "AnyoneMayInvokeThroughTheUrl"
  function_name            = aws_lambda_function_url.this[0].function_name
  principal                = "*"
  action                   = "lambda:InvokeFunction"
  invoked_via_function_url = true
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = var.events

  name                = "${local.name}-${each.key}"
  description         = "Wakes ${local.name}"
  schedule_expression = each.value.schedule
  event_pattern       = each.value.pattern
  tags                = local.tags
}

resource "aws_lambda_permission" "events" {
  for_each = var.events

  statement_id  = "rule-${each.key}"
  function_name = aws_lambda_function.this.function_name
  principal     = "events.amazonaws.com"
  action        = "lambda:InvokeFunction"
  source_arn    = aws_cloudwatch_event_rule.this[each.key].arn
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = var.events

  rule      = aws_cloudwatch_event_rule.this[each.key].name
  target_id = var.name
  arn       = aws_lambda_function.this.arn

  depends_on = [aws_lambda_permission.events]
}

# The next timer makes up for a wake-up that fails or is late, so none is retried or kept long.
resource "aws_lambda_function_event_invoke_config" "this" {
  count = length(var.events) > 0 ? 1 : 0

  function_name                = aws_lambda_function.this.function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 300
}
