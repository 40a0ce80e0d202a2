# A function's output has `lambda`, `log_group` and `role`, each with an `arn` and a `name`.

output "api" {
  description = "The api function. `url` is TFLEET_URL: `api.public_url` if given, else `function_url`."
  value       = merge(module.api.resources, { url = local.api_url, function_url = module.api.url })
}

output "api_role" {
  description = "`api.role` alone, for target-roles. Unlike `api` it does not depend on `role_bindings`, so it makes no cycle."
  value       = module.api.role
}

output "identity_issuer" {
  description = "The issuer of the jobs' tokens, for the trust modules: `identity.issuer`, else `public_url`, else the API's function URL."
  value       = trimsuffix(coalesce(var.identity.issuer, var.public_url, module.api.url), "/")
}

output "webhook" {
  description = "The webhook function. Deliveries go to `url` followed by /webhooks/github, gitlab, gitea or generic."
  value       = merge(module.webhook.resources, { url = module.webhook.url })
}

output "scale_up" {
  description = "The scale-up function."
  value       = module.runner_stack.scale_up
}

output "scale_down" {
  description = "The scale-down function."
  value       = module.runner_stack.scale_down
}

output "pool" {
  description = "The pool function, or null if no pool keeps warm runners."
  value       = module.runner_stack.pool
}

output "job_retry" {
  description = "The job-retry function."
  value       = module.runner_stack.job_retry
}

output "reporter" {
  description = "The reporter function."
  value       = module.runner_stack.reporter
}

output "housekeeping" {
  description = "The housekeeping function."
  value       = module.runner_stack.housekeeping
}

output "queue" {
  description = "The `jobs` and `dead_letters` queues, each with an `arn`, a `name` and a `url`."
  value       = module.runner_stack.queue
}

output "alarms" {
  description = "The ARNs of the `dead_letters` and `queue_age` alarms, or null if alarms are off."
  value       = module.runner_stack.alarms
}

output "runner" {
  description = "`role` is the runners' role, with an `arn` and a `name`."
  value       = module.runner_stack.runner
}

output "provider" {
  description = "The resources of the `ec2` and `microvm` providers. One that no pool uses is null."
  value = {
    ec2     = one(module.ec2[*].resources)
    microvm = one(module.microvm[*].resources)
  }
}

output "storage" {
  description = "The `table` and the `bucket`, each with an `arn` and a `name`."
  value       = { table = local.table, bucket = local.bucket }
}

output "secrets" {
  description = "The S3 URIs, not the values, of the admin token and each repository's webhook secret, and of the objects that you fill with a forge's token or key. Other secrets go below `uri`."
  value = {
    uri             = local.secrets_uri
    admin_token     = "${local.secrets_uri}/admin-token"
    webhook_secrets = { for name, secret in local.webhook_secrets : name => "${local.secrets_uri}/${secret}" }
    forge_secrets   = { for name, secret in local.forge_secrets : name => "${local.secrets_uri}/${secret}" }
  }
}
