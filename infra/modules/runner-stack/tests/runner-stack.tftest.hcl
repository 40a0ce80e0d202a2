variables {
  prefix    = "test"
  tags      = { a = "fleet", b = "fleet" }
  artifacts = { dir = "../../../dist" }
  api       = { url = "https://api.example.com" }
  config    = { version = "version-1" }
  iam       = { path = "/fleet/", permissions_boundary = { arn = "arn:aws-us-gov:iam::111111111111:policy/boundary" } }
  lambda    = { architecture = "x86_64", memory = {}, reserved_concurrency = {}, tags = {} }

  pool   = { enabled = true }
  ssm    = { path = "/tfleet/test" }
  runner = { tags = { b = "runner", "tfleet:fleet" = "forged" }, needs = [{ service = "lambda.amazonaws.com", log_group_arns = ["group"] }] }

  storage = { table = { arn = "table", name = "table" }, bucket = { arn = "bucket", name = "bucket" }, config_key = "config" }

  observability = {
    logs    = { level = "info", retention_in_days = 30, class = "STANDARD", tags = {} }
    metrics = { enabled = false, namespace = "tfleet" }
    alarms  = { enabled = true, actions = ["arn:aws-us-gov:sns:us-gov-west-1:111111111111:pager"], queue_age_seconds = 600 }
  }

  # Providers that the module has never heard of.
  compute_providers = {
    red = {
      environment   = { RED = "on" }
      launch_policy = "{\"Id\":\"launch-red\"}"
      reap_policy   = "{\"Id\":\"reap-red\"}"
      event_pattern = "{\"source\":[\"red\"]}"

      maintains       = true
      maintain_policy = "{\"Id\":\"maintain-red\"}"
    }
    blue = {
      environment   = { BLUE = "on" }
      launch_policy = "{\"Id\":\"launch-blue\"}"
      reap_policy   = "{\"Id\":\"reap-blue\"}"
    }
  }
}

override_resource {
  target = aws_sqs_queue.dead_letters
  values = { arn = "arn:aws-us-gov:sqs:us-gov-west-1:111111111111:dead", url = "https://queue.example.com/dead" }
}

run "each_function_gets_its_share_of_the_fragments" {
  assert {
    condition = (
      keys(module.scale_up.effective.policies) == ["consume-queue", "launch-blue", "launch-red"] &&
      module.pool[0].effective.policies == { launch-blue = "{\"Id\":\"launch-blue\"}", launch-red = "{\"Id\":\"launch-red\"}" } &&
      module.scale_down.effective.policies == { reap-blue = "{\"Id\":\"reap-blue\"}", reap-red = "{\"Id\":\"reap-red\"}" } &&
      keys(module.housekeeping.effective.policies) == ["maintain-red", "move-parameters"] &&
      length(merge(module.job_retry.effective.policies, module.reporter.effective.policies)) == 0
    )
    error_message = "Only scale-up and pool may launch, and only scale-down may terminate."
  }

  assert {
    condition = module.reporter.effective.environment == tomap({
      TFLEET_FUNCTION       = "reporter"
      TFLEET_FLEET          = "test"
      TFLEET_TABLE          = "table"
      TFLEET_BUCKET         = "bucket"
      TFLEET_CONFIG_KEY     = "config"
      TFLEET_CONFIG_VERSION = "version-1"
      TFLEET_QUEUE_URL      = "https://queue.example.com/mock"
      TFLEET_FUNCTIONS      = jsonencode({ pool = "test-pool", reporter = "test-reporter", scale-down = "test-scale-down" })
      TFLEET_LOG            = "info"
    })
    error_message = "The common environment is not what the functions read."
  }

  assert {
    condition = (
      module.scale_down.effective.environment == tomap(merge(module.reporter.effective.environment, { TFLEET_FUNCTION = "scale-down", RED = "on", BLUE = "on" })) &&
      module.pool[0].effective.environment == tomap(merge(module.scale_down.effective.environment, { TFLEET_FUNCTION = "pool", TFLEET_API_URL = "https://api.example.com" })) &&
      module.scale_up.effective.environment == tomap(merge(module.pool[0].effective.environment, { TFLEET_FUNCTION = "scale-up", TFLEET_DEAD_LETTER_URL = "https://queue.example.com/dead" }))
    )
    error_message = "A scaling function lacks a variable."
  }

  assert {
    condition = (
      module.scale_up.effective.events == { timer = "rate(15 minutes)" } &&
      module.scale_down.effective.events == { timer = "rate(15 minutes)", red = "{\"source\":[\"red\"]}" } &&
      module.pool[0].effective.events == { timer = "rate(1 minute)" } &&
      module.job_retry.effective.events == { timer = "rate(1 minute)" } &&
      module.reporter.effective.events == { timer = "rate(5 minutes)" } &&
      module.housekeeping.effective.events == { timer = "rate(1 hour)" }
    )
    error_message = "A function is not woken when it should be."
  }

  assert {
    condition = alltrue([
      for function in [module.scale_up, module.scale_down, module.pool[0], module.job_retry, module.reporter] :
      contains(keys(function.effective.access), "KeepAwayFromTokens") &&
      length(setintersection(keys(function.effective.access), ["PutBlobs", "WriteSecrets"])) == 0 &&
      contains(keys(function.effective.access), "GetBlobs") == (function.resources.lambda.name == "test-reporter") &&
      alltrue([for arn in try(function.effective.access.DeleteBlobs.resources, []) : arn == "bucket/inputs/*"]) &&
      alltrue([for arn in try(function.effective.access.ReadSecrets.resources, []) : endswith(arn, "/server-key*")])
    ])
    error_message = "A function can reach tokens, blobs or secrets that it has no use for."
  }

  assert {
    condition     = module.housekeeping.effective.access.DeleteBlobs.resources == toset(formatlist("bucket/%s/*", ["bundles", "inputs", "artifacts", "logs", "cache", "uploads"]))
    error_message = "Housekeeping must delete all that expires, and never a state."
  }

  assert {
    condition = (
      aws_lambda_invocation.prepare.function_name == "test-housekeeping" &&
      jsondecode(aws_lambda_invocation.prepare.input) == { prepare = true } &&
      aws_lambda_invocation.prepare.triggers.code == filebase64sha256("../../../dist/x86_64/lambda.zip")
    )
    error_message = "Housekeeping does not prepare the fleet when its code changes."
  }

  assert {
    condition = (
      aws_sqs_queue.jobs.visibility_timeout_seconds == 540 && aws_sqs_queue.jobs.sqs_managed_sse_enabled &&
      endswith(jsondecode(aws_sqs_queue.jobs.redrive_policy).deadLetterTargetArn, ":dead") &&
      endswith(one(data.aws_iam_policy_document.consume_queue.statement[1].resources), ":dead") &&
      one(aws_lambda_event_source_mapping.jobs.function_response_types) == "ReportBatchItemFailures"
    )
    error_message = "A message that fails does not go to the dead letters alone."
  }

  assert {
    condition = (
      aws_cloudwatch_metric_alarm.this["dead_letters"].dimensions.QueueName == "test-dead-letters" &&
      aws_cloudwatch_metric_alarm.this["queue_age"].dimensions.QueueName == "test-jobs" &&
      aws_cloudwatch_metric_alarm.this["queue_age"].threshold == 600 &&
      alltrue([for alarm in aws_cloudwatch_metric_alarm.this : endswith(one(alarm.alarm_actions), ":pager")])
    )
    error_message = "An alarm watches the wrong queue, or tells nobody."
  }

  assert {
    condition = (
      one(data.aws_iam_policy_document.runner_logs[0].statement).actions == toset(["logs:CreateLogStream", "logs:PutLogEvents"]) &&
      one(data.aws_iam_policy_document.runner_logs[0].statement).resources == toset(["group:*"]) &&
      one(data.aws_iam_policy_document.runner_trust.statement).actions == toset(["sts:AssumeRole", "sts:TagSession"]) &&
      aws_iam_role.runner[0].path == "/fleet/" && endswith(aws_iam_role.runner[0].permissions_boundary, "/boundary") &&
      aws_iam_role.runner[0].tags == tomap({ a = "fleet", b = "runner", "tfleet:fleet" = "test" })
    )
    error_message = "The runner role may do more than write its log, or lacks a setting."
  }
}

run "optional_parts_go_and_keys_come" {
  variables {
    pool = { enabled = false }
    ssm  = { path = "/tfleet/test", kms_key = { arn = "secrets-key" } }

    runner = {
      role  = { arn = "arn:aws-us-gov:iam::111111111111:role/ours/external" }
      tags  = {}
      needs = [{ service = "lambda.amazonaws.com", log_group_arns = ["group"] }]
    }

    storage = {
      table      = { arn = "table", name = "table" }
      bucket     = { arn = "bucket", name = "bucket" }
      config_key = "config"
      kms_key    = { arn = "storage-key" }
    }

    observability = {
      logs    = { level = "info", retention_in_days = 30, class = "STANDARD", tags = {} }
      metrics = { enabled = true, namespace = "fleets" }
      alarms  = { enabled = false, actions = [], queue_age_seconds = 600 }
    }
  }

  assert {
    condition = (
      output.pool == null && output.alarms == null &&
      keys(jsondecode(output.function_environment.TFLEET_FUNCTIONS)) == ["reporter", "scale-down"] &&
      length(module.scale_up.effective.access.WakeFunctions.resources) == 2
    )
    error_message = "Something is left of the pool function or the alarms."
  }

  assert {
    condition     = jsondecode(aws_cloudwatch_dashboard.this[0].dashboard_body).widgets[0].properties.metrics[0] == ["fleets", "tfleet_jobs_waiting", "Fleet", "test"]
    error_message = "The dashboard does not show this fleet's metrics."
  }

  assert {
    condition     = length(aws_iam_role.runner) == 0 && length(aws_iam_role_policy.runner_logs) == 0 && output.runner.role.name == "external"
    error_message = "An external runner role must be used as it is."
  }

  assert {
    condition = (
      aws_sqs_queue.jobs.kms_master_key_id == "storage-key" && aws_sqs_queue.dead_letters.kms_master_key_id == "storage-key" &&
      output.function_environment.TFLEET_METRICS_NAMESPACE == "fleets" &&
      contains(module.scale_up.effective.access.UseStorageKey.actions, "kms:GenerateDataKey") &&
      one(data.aws_iam_policy_document.move_parameters.statement[1].resources) == "secrets-key"
    )
    error_message = "A key or the metrics' namespace is not passed on, or a key is not granted."
  }
}

run "reporter_may_drive_pull_requests_where_there_is_a_forge" {
  variables {
    forges = { secrets = ["forge-*"] }
  }

  assert {
    condition = (
      toset(module.reporter.effective.access.GetBlobs.resources) == toset(["bucket/artifacts/*", "bucket/bundles/*", "bucket/inputs/*", "bucket/states/*", "bucket/checkpoints/*"]) &&
      endswith(one(module.reporter.effective.access.ReadSecrets.resources), "/forge-*") &&
      length(setintersection(keys(module.reporter.effective.access), ["PutBlobs", "DeleteBlobs", "WriteSecrets"])) == 0 &&
      module.reporter.effective.environment.TFLEET_API_URL == "https://api.example.com"
    )
    error_message = "The reporter may do more or less than pull requests need."
  }
}

run "reporter_may_read_the_secrets_of_notifications_where_there_are_some" {
  variables {
    notifications = { enabled = true }
  }

  assert {
    condition     = endswith(one(module.reporter.effective.access.ReadSecrets.resources), "/notify-*")
    error_message = "The reporter may read more or less than notifications need."
  }
}
