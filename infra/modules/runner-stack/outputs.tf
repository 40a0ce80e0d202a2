output "scale_up" {
  description = "The scale-up function's `lambda`, `log_group` and `role`."
  value       = module.scale_up.resources
}

output "scale_down" {
  description = "The scale-down function's `lambda`, `log_group` and `role`."
  value       = module.scale_down.resources
}

output "pool" {
  description = "The pool function's `lambda`, `log_group` and `role`, or null if it is not deployed."
  value       = one(module.pool[*].resources)
}

output "job_retry" {
  description = "The job-retry function's `lambda`, `log_group` and `role`."
  value       = module.job_retry.resources
}

output "reporter" {
  description = "The reporter function's `lambda`, `log_group` and `role`."
  value       = module.reporter.resources
}

output "housekeeping" {
  description = "The housekeeping function's `lambda`, `log_group` and `role`."
  value       = module.housekeeping.resources
}

output "queue" {
  description = "The `jobs` and `dead_letters` queues, each with an `arn`, a `name` and a `url`."
  value = {
    jobs         = { arn = aws_sqs_queue.jobs.arn, name = aws_sqs_queue.jobs.name, url = aws_sqs_queue.jobs.url }
    dead_letters = { arn = aws_sqs_queue.dead_letters.arn, name = aws_sqs_queue.dead_letters.name, url = aws_sqs_queue.dead_letters.url }
  }
}

output "alarms" {
  description = "The ARNs of the `dead_letters` and `queue_age` alarms, or null if alarms are off."
  value       = var.observability.alarms.enabled ? { for name, alarm in aws_cloudwatch_metric_alarm.this : name => alarm.arn } : null
}

output "runner" {
  description = "`role` is the runners' role, with an `arn` and a `name`."
  value = {
    role = one(concat(
      [for role in aws_iam_role.runner : { arn = role.arn, name = role.name }],
      [for role in var.runner.role[*] : { arn = role.arn, name = regex("[^/]*$", role.arn) }],
    ))
  }
}

# For the functions that the caller deploys beside these.

output "function_context" {
  description = "The function module's `fleet` input."
  value       = local.function_context
}

output "function_environment" {
  description = "The variables that every function needs, with a config version that housekeeping has accepted."
  value       = local.environment
}

output "wakeable_functions" {
  description = "The deployed functions that are woken by an invoke, named without the prefix."
  value       = local.wakeable
}
