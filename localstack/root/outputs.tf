locals {
  functions = {
    for name, function in {
      api          = module.fleet.api
      webhook      = module.fleet.webhook
      scale-up     = module.fleet.scale_up
      scale-down   = module.fleet.scale_down
      pool         = module.fleet.pool
      job-retry    = module.fleet.job_retry
      reporter     = module.fleet.reporter
      housekeeping = module.fleet.housekeeping
    } : name => function if function != null
  }
}

output "functions" {
  description = "Each function's name in Lambda. `pool` is there only while `warm` is on."
  value       = { for name, function in local.functions : name => function.lambda.name }
}

output "log_groups" {
  description = "Each function's log group."
  value       = { for name, function in local.functions : name => function.log_group.name }
}

output "function_roles" {
  description = "The ARN of each function's role."
  value       = { for name, function in local.functions : name => function.role.arn }
}

output "roles" {
  description = "The ARNs of the roles that jobs are bound to."
  value = {
    prod_plan  = module.roles["prod"].plan_role.arn
    prod_apply = module.roles["prod"].apply_role.arn
    dns_plan   = module.roles["dns"].plan_role.arn
    dns_apply  = module.roles["dns"].apply_role.arn
    broken     = aws_iam_role.broken.arn
  }
}

output "queue_url" {
  description = "The job queue."
  value       = module.fleet.queue.jobs.url
}

output "dead_letter_url" {
  description = "The dead-letter queue."
  value       = module.fleet.queue.dead_letters.url
}

output "table" {
  description = "The DynamoDB table's name."
  value       = module.fleet.storage.table.name
}

output "bucket" {
  description = "The S3 bucket's name."
  value       = module.fleet.storage.bucket.name
}

output "secrets" {
  description = "The S3 URI below which the fleet's secrets are."
  value       = module.fleet.secrets.uri
}
