# A message only wakes scale-up, and the jobs are in the table. All pools share one queue, because
# Lambda's polling of each costs money while the fleet is idle.

locals {
  scale_up_timeout = 90
  day              = 24 * 60 * 60

  queue_key = one(var.storage.kms_key[*].arn)

  # The provider refuses even `false` beside a key.
  sqs_managed_key = var.storage.kms_key == null ? true : null
}

resource "aws_sqs_queue" "jobs" {
  name                       = "${var.prefix}-jobs"
  visibility_timeout_seconds = 6 * local.scale_up_timeout # Lambda's advice; it allows for throttling.
  message_retention_seconds  = local.day
  sqs_managed_sse_enabled    = local.sqs_managed_key
  kms_master_key_id          = local.queue_key
  tags                       = local.tags

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters.arn
    maxReceiveCount     = 5
  })
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.prefix}-dead-letters"
  message_retention_seconds = 14 * local.day
  sqs_managed_sse_enabled   = local.sqs_managed_key
  kms_master_key_id         = local.queue_key
  tags                      = local.tags
}

data "aws_iam_policy_document" "consume_queue" {
  statement {
    sid       = "ConsumeJobs"
    actions   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
    resources = [aws_sqs_queue.jobs.arn]
  }

  statement {
    sid       = "SetUnreadableMessagesAside"
    actions   = ["sqs:SendMessage"]
    resources = [aws_sqs_queue.dead_letters.arn]
  }
}

resource "aws_lambda_event_source_mapping" "jobs" {
  event_source_arn        = aws_sqs_queue.jobs.arn
  function_name           = module.scale_up.resources.lambda.arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = local.tags

  # The least that Lambda allows. More would only race for the same jobs.
  scaling_config {
    maximum_concurrency = 2
  }
}
