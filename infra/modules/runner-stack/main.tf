data "aws_partition" "current" {}
data "aws_caller_identity" "current" {}

locals {
  own_tags = { "tfleet:fleet" = var.prefix }
  tags     = merge(var.tags, local.own_tags)

  # The functions that others wake by invoking them. The queue wakes scale-up.
  wakeable = concat(["scale-down", "reporter"], var.pool.enabled ? ["pool"] : [])

  has_forges = length(var.forges.secrets) > 0

  function_context = {
    prefix    = var.prefix
    tags      = var.tags
    artifacts = var.artifacts
    iam       = var.iam
    lambda    = var.lambda
    logs      = var.observability.logs
    storage   = var.storage
    queue     = { arn = aws_sqs_queue.jobs.arn }
  }

  unchecked_environment = merge(
    {
      TFLEET_FLEET          = var.prefix
      TFLEET_TABLE          = var.storage.table.name
      TFLEET_BUCKET         = var.storage.bucket.name
      TFLEET_CONFIG_KEY     = var.storage.config_key
      TFLEET_CONFIG_VERSION = var.config.version
      TFLEET_QUEUE_URL      = aws_sqs_queue.jobs.url
      TFLEET_FUNCTIONS      = jsonencode({ for name in local.wakeable : name => "${var.prefix}-${name}" })
      TFLEET_LOG            = var.observability.logs.level
    },
    var.observability.metrics.enabled ? { TFLEET_METRICS_NAMESPACE = var.observability.metrics.namespace } : {},
  )

  # The other functions take the config's version from housekeeping's check of it. So one that is
  # refused never reaches them, and the secrets that a new one names exist before they look.
  environment = merge(local.unchecked_environment, {
    TFLEET_CONFIG_VERSION = aws_lambda_invocation.prepare.triggers.config_version
  })

  provider_environment = merge([for provider in values(var.compute_providers) : provider.environment]...)
  launch_environment   = merge(local.environment, local.provider_environment, { TFLEET_API_URL = var.api.url })
  launch_policies      = { for name, provider in var.compute_providers : "launch-${name}" => provider.launch_policy }
}

module "scale_up" {
  source = "../function"

  name        = "scale-up"
  description = "Pairs ready jobs with runners, and launches them"
  timeout     = local.scale_up_timeout
  fleet       = local.function_context
  environment = merge(local.launch_environment, { TFLEET_DEAD_LETTER_URL = aws_sqs_queue.dead_letters.url })
  policies    = merge(local.launch_policies, { consume-queue = data.aws_iam_policy_document.consume_queue.json })
  events      = { timer = { schedule = "rate(15 minutes)" } } # For a queue that delivers nothing.

  access = {
    queue   = true
    wake    = local.wakeable
    blobs   = { delete = ["inputs"] }
    secrets = { read = ["server-key*"] }
  }
}

module "scale_down" {
  source = "../function"

  name        = "scale-down"
  description = "Ends finished, idle, unbooted and unknown machines"
  timeout     = 60
  fleet       = local.function_context
  environment = merge(local.environment, local.provider_environment)
  policies    = { for name, provider in var.compute_providers : "reap-${name}" => provider.reap_policy }

  # While there are runners, job-retry wakes it each minute. The timer is for unknown machines.
  events = merge(
    { timer = { schedule = "rate(15 minutes)" } },
    { for name, provider in var.compute_providers : name => { pattern = provider.event_pattern } if provider.event_pattern != null },
  )

  access = {
    queue = true
    wake  = local.wakeable
    blobs = { delete = ["inputs"], list = ["salvage"] }
  }
}

module "pool" {
  source = "../function"
  count  = var.pool.enabled ? 1 : 0

  name        = "pool"
  description = "Keeps warm runners"
  timeout     = 90
  fleet       = local.function_context
  environment = local.launch_environment
  policies    = local.launch_policies
  events      = { timer = { schedule = "rate(1 minute)" } }

  access = {
    queue   = true
    wake    = ["scale-down"]
    secrets = { read = ["server-key*"] }
  }
}

module "job_retry" {
  source = "../function"

  name        = "job-retry"
  description = "Acts on expired leases, missed wake-ups and back-offs"
  timeout     = 60
  fleet       = local.function_context
  environment = local.environment
  events      = { timer = { schedule = "rate(1 minute)" } }

  access = {
    queue = true
    wake  = local.wakeable
    blobs = { delete = ["inputs"] }
  }
}

module "reporter" {
  source = "../function"

  name        = "reporter"
  description = "Delivers the events of jobs, and drives pull requests, schedules, prebuilds and drift"
  timeout     = 300
  fleet       = local.function_context
  environment = merge(local.environment, local.has_forges ? { TFLEET_API_URL = var.api.url } : {})
  events      = { timer = { schedule = "rate(5 minutes)" } }

  access = {
    queue   = true
    wake    = local.wakeable
    secrets = { read = concat(var.forges.secrets, var.notifications.enabled ? ["notify-*"] : []) }

    # Without `list`, S3 answers 403 for a missing key. A rerun asks whether inputs are there, and a
    # state that no job has written is summarised here.
    blobs = { get = ["artifacts", "bundles", "inputs", "states", "checkpoints"], list = ["*"] }
  }
}

module "housekeeping" {
  source = "../function"

  name        = "housekeeping"
  description = "Makes the fleet's secrets, and deletes what has expired"
  timeout     = 300
  fleet       = local.function_context
  environment = merge(local.unchecked_environment, local.provider_environment, { TFLEET_SSM_PATH = var.ssm.path })
  events      = { timer = { schedule = "rate(1 hour)" } }

  policies = merge(
    { move-parameters = data.aws_iam_policy_document.move_parameters.json },
    { for name, provider in var.compute_providers : "maintain-${name}" => provider.maintain_policy if provider.maintains },
  )

  access = {
    tokens  = true
    queue   = true
    wake    = local.wakeable
    blobs   = { get = ["inputs"], put = ["inputs"], delete = ["bundles", "inputs", "artifacts", "logs", "cache", "uploads"], list = ["*"] }
    secrets = { read = ["*"], write = ["*"] }
  }
}

# A fleet of format 1 has its secrets in SSM, from where housekeeping moves them to the bucket.
data "aws_iam_policy_document" "move_parameters" {
  statement {
    actions   = ["ssm:GetParameter", "ssm:DeleteParameter"]
    resources = ["arn:${data.aws_partition.current.partition}:ssm:${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}:parameter${var.ssm.path}/*"]
  }

  dynamic "statement" {
    for_each = var.ssm.kms_key[*]

    content {
      actions   = ["kms:Decrypt"]
      resources = [statement.value.arn]
    }
  }
}

# Checks the config and makes the secrets, which Terraform therefore never sees.
resource "aws_lambda_invocation" "prepare" {
  function_name = module.housekeeping.resources.lambda.name
  input         = jsonencode({ prepare = true })

  triggers = {
    config_version = var.config.version
    code           = module.housekeeping.code_hash
    ssm_path       = var.ssm.path
  }
}
