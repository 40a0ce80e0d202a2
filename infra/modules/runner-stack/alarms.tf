locals {
  alarms = {
    dead_letters = {
      description = "Scale-up could not read or handle a message. Its log says why."
      queue       = aws_sqs_queue.dead_letters.name
      metric      = "ApproximateNumberOfMessagesVisible"
      threshold   = 0
    }
    queue_age = {
      description = "Scale-up is failing or throttled, so jobs may not be getting runners."
      queue       = aws_sqs_queue.jobs.name
      metric      = "ApproximateAgeOfOldestMessage"
      threshold   = var.observability.alarms.queue_age_seconds
    }
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for name, alarm in local.alarms : name => alarm if var.observability.alarms.enabled }

  alarm_name          = "${var.prefix}-${replace(each.key, "_", "-")}"
  alarm_description   = each.value.description
  namespace           = "AWS/SQS"
  metric_name         = each.value.metric
  dimensions          = { QueueName = each.value.queue }
  statistic           = "Maximum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.threshold
  treat_missing_data  = "notBreaching" # An idle queue stops reporting.
  alarm_actions       = var.observability.alarms.actions
  ok_actions          = var.observability.alarms.actions
  tags                = local.tags
}
