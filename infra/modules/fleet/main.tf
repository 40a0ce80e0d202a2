data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  own_tags = { "tfleet:fleet" = var.prefix }
  ssm_path = coalesce(var.ssm.path, "/tfleet/${var.prefix}")
  api_url  = var.api.public_url == null ? module.api.url : trimsuffix(var.api.public_url, "/")

  ec2_pools = { for name, pool in var.pools : name => pool.compute_provider.ec2 if pool.compute_provider.ec2 != null }

  microvm_pools = {
    for name, pool in var.pools :
    name => merge(pool.compute_provider.microvm, { other_sizes = try(distinct(pool.shapes.memory_mib.allowed), []) })
    if pool.compute_provider.microvm != null
  }

  # A provider's outputs are read by index: `module.ec2[*]` would wait for the whole module, which in
  # turn waits for the runner role or for housekeeping.
  ec2_count     = length(local.ec2_pools) > 0 ? 1 : 0
  microvm_count = length(local.microvm_pools) > 0 ? 1 : 0

  # An alarm costs money, and without an action it tells nobody.
  has_alarms    = var.observability.alarms.enabled != null ? var.observability.alarms.enabled : length(var.observability.alarms.actions) > 0
  observability = merge(var.observability, { alarms = merge(var.observability.alarms, { enabled = local.has_alarms }) })

  keeps_warm_runners = anytrue([for pool in var.pools : pool.warm > 0 || length(pool.warm_schedule) > 0])

  # A rotated key is a new secret, such as `server-key.SUFFIX`.
  key_patterns = ["server-key*", "variables-key*", "identity-key*"]

  secrets_uri     = "s3://${local.bucket.name}/secrets"
  webhook_secrets = { for name, repository in var.repositories : name => coalesce(repository.webhook_secret, "webhook-${name}") }
  forge_secrets   = { for name, repository in var.repositories : name => coalesce(repository.forge.secret, "forge-${name}") if repository.forge != null }

  # One pattern for the usual names, so that a policy does not grow with the repositories.
  forge_secret_patterns = distinct([for name in local.forge_secrets : startswith(name, "forge-") ? "forge-*" : name])
}

module "api" {
  source = "../function"

  name        = "api"
  description = "Serves users and agents"
  timeout     = 60
  memory      = 1024 # It reads states whole.
  public      = true
  fleet       = module.runner_stack.function_context
  environment = merge(module.runner_stack.function_environment, { for _ in range(local.ec2_count) : "TFLEET_EC2_IDENTITY_KEY" => module.ec2[0].identity_key })

  access = {
    tokens  = true
    backups = true
    queue   = true
    wake    = module.runner_stack.wakeable_functions

    secrets = {
      read  = concat(local.key_patterns, local.forge_secret_patterns, var.oidc == null ? [] : ["oidc-client-secret"])
      write = local.key_patterns
    }

    # Users and agents reach blobs by URLs that this role signs.
    blobs = {
      get    = ["bundles", "states", "checkpoints", "inputs", "artifacts", "logs", "cache", "uploads", "agents"]
      put    = ["bundles", "states", "checkpoints", "inputs", "artifacts", "logs", "cache", "uploads"]
      delete = ["inputs", "checkpoints", "uploads"]
      list   = ["*"] # Or S3 answers 403 for a missing key.
    }
  }
}

module "webhook" {
  source = "../function"

  name        = "webhook"
  description = "Checks webhook deliveries and records their jobs"
  timeout     = 25
  public      = true
  fleet       = module.runner_stack.function_context
  environment = module.runner_stack.function_environment

  access = {
    queue = true
    wake  = ["reporter"]
    blobs = { get = ["inputs"], put = ["inputs"], delete = ["inputs"] }

    # One pattern for the usual names, so that the policy does not grow with the repositories.
    secrets = {
      read = distinct(concat(["webhook-*"], [for name in local.webhook_secrets : name if !startswith(name, "webhook-")]))
    }
  }
}

module "runner_stack" {
  source = "../runner-stack"

  prefix        = var.prefix
  tags          = var.tags
  artifacts     = var.artifacts
  iam           = var.iam
  lambda        = var.lambda
  observability = local.observability

  api     = { url = local.api_url }
  config  = { version = local.config_version }
  forges  = { secrets = local.forge_secret_patterns }
  pool    = { enabled = local.keeps_warm_runners }
  ssm     = { path = local.ssm_path, kms_key = var.ssm.kms_key }
  storage = { table = local.table, bucket = local.bucket, config_key = local.config_key, kms_key = var.storage.kms_key }

  notifications = { enabled = length(var.notifications) > 0 }

  runner = merge(var.runner, {
    needs = concat(
      [for _ in range(local.ec2_count) : module.ec2[0].runner_needs],
      [for _ in range(local.microvm_count) : module.microvm[0].runner_needs],
    )
  })

  compute_providers = merge(
    { for _ in range(local.ec2_count) : "ec2" => module.ec2[0].fragments },
    { for _ in range(local.microvm_count) : "microvm" => module.microvm[0].fragments },
  )
}

module "ec2" {
  source = "../compute-providers/ec2"
  count  = local.ec2_count

  prefix    = var.prefix
  tags      = merge(var.tags, var.runner.tags)
  artifacts = var.artifacts
  storage   = { bucket = local.bucket }
  iam       = { instance_profile_path = coalesce(var.iam.instance_profile_path, var.iam.path) }
  runner    = module.runner_stack.runner
  settings  = var.compute_provider.ec2
  pools     = local.ec2_pools
}

module "microvm" {
  source = "../compute-providers/microvm"
  count  = local.microvm_count

  prefix        = var.prefix
  tags          = merge(var.tags, var.runner.tags)
  artifacts     = var.artifacts
  storage       = { bucket = local.bucket, kms_key = var.storage.kms_key }
  iam           = var.iam
  observability = var.observability
  runner        = module.runner_stack.runner
  housekeeping  = { name = module.runner_stack.housekeeping.lambda.name }
  settings      = var.compute_provider.microvm
  pools         = local.microvm_pools
}

# It depends on all that a running job needs, so a destroy or a new prefix removes it first. On that
# call housekeeping drains the pools, and refuses if an apply is running. On the next, it opens them.
resource "aws_lambda_invocation" "drain_before_destroy" {
  function_name   = module.runner_stack.housekeeping.lambda.name
  input           = "{}"
  lifecycle_scope = "CRUD"

  depends_on = [
    aws_iam_role_policy_attachment.assume_roles,
    aws_s3_bucket_lifecycle_configuration.this,
    module.api,
    module.ec2,
    module.microvm,
    module.runner_stack,
    module.webhook,
  ]
}
