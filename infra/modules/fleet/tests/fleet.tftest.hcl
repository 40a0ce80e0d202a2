variables {
  artifacts = { dir = "../../../dist" }
}

run "defaults_protect_the_states" {
  variables {
    pools = { default = { compute_provider = { ec2 = { vpc_id = "vpc-1", subnet_ids = ["subnet-1"] } } } }
  }

  assert {
    condition = (
      aws_dynamodb_table.this.deletion_protection_enabled && aws_dynamodb_table.this.point_in_time_recovery[0].enabled &&
      !aws_s3_bucket.this.force_destroy && aws_s3_bucket_versioning.this.versioning_configuration[0].status == "Enabled"
    )
    error_message = "A destroy or a mistake could lose the states."
  }

  assert {
    condition = (
      [for statement in data.aws_iam_policy_document.bucket.statement : "${statement.effect} ${statement.sid}"] == ["Deny TlsOnly", "Deny FleetAndAdminsOnly", "Deny HideIdentityKeys", "Deny KeepStates"] &&
      one(data.aws_iam_policy_document.bucket.statement[0].condition).variable == "aws:SecureTransport" &&
      one(data.aws_iam_policy_document.bucket.statement[3].resources) == "arn:aws-us-gov:s3:::bucket/states/*" &&
      alltrue([for block in [aws_s3_bucket_public_access_block.this] : block.block_public_acls && block.block_public_policy && block.ignore_public_acls && block.restrict_public_buckets])
    )
    error_message = "The bucket is not private, takes plain HTTP, or lets states be deleted."
  }

  assert {
    condition = (
      contains(data.aws_iam_policy_document.bucket.statement[1].resources, "arn:aws-us-gov:s3:::bucket/secrets/*") &&
      [for arn in one(data.aws_iam_policy_document.bucket.statement[1].condition).values : split(":", arn)[5] if !strcontains(arn, "role/tfleet-")] ==
      ["root", "role/deployer", "role/*/deployer"]
    )
    error_message = "More or fewer than the fleet and its deployer can read the secrets."
  }

  assert {
    condition     = output.alarms == null && startswith(module.api.effective.environment.TFLEET_EC2_IDENTITY_KEY, "MIGfMA0")
    error_message = "An alarm that tells nobody is paid for, or instances cannot prove who they are."
  }

  assert {
    condition = {
      for rule in aws_s3_bucket_lifecycle_configuration.this.rule :
      rule.filter[0].prefix => rule.noncurrent_version_expiration[0].noncurrent_days if length(rule.noncurrent_version_expiration) > 0
    } == { "inputs/" = 1, "cache/" = 1, "checkpoints/" = 1, "uploads/" = 1, "bundles/" = 7, "artifacts/" = 7, "logs/" = 7, "secrets/" = 30 }
    error_message = "Old inputs must expire in a day, and old states and configs never."
  }

  assert {
    condition = jsonencode(merge(jsondecode(aws_s3_object.config.content).pools[0], { compute = null })) == jsonencode({
      name            = "default"
      provider        = "ec2"
      tags            = {}
      default         = false
      reserved        = false
      teams           = []
      max             = 4
      warm            = 0
      fallback        = []
      warm_schedule   = []
      max_age         = null
      shapes          = null
      reuse           = false
      idle_timeout    = "60s"
      boot_timeout    = "5m"
      failure_timeout = "30m"
      job_timeout     = null
      limits          = { disk_mib = null, memory_mib = null, processes = null }
      max_life        = "${(7 * 60 + 13) * 60}s"
      env             = {}
      pass_env        = []
      compute         = null
    })
    error_message = "The pool in the config is not what the server reads."
  }

  assert {
    condition = (
      output.pool == null && output.provider.microvm == null && length(aws_iam_policy.assume_roles) == 0 &&
      output.api.url == "https://function.example.com" && output.secrets.admin_token == "s3://tfleet-111111111111-us-gov-west-1/secrets/admin-token" &&
      module.api.effective.environment.TFLEET_CONFIG_VERSION == aws_s3_object.config.version_id
    )
    error_message = "Something unused is deployed, or an output is wrong."
  }

  assert {
    condition = (
      module.api.effective.access.DeleteBlobs.resources == toset(formatlist("arn:aws-us-gov:s3:::bucket/%s/*", ["inputs", "checkpoints", "uploads"])) &&
      !contains(module.api.effective.access.PutBlobs.resources, "arn:aws-us-gov:s3:::bucket/agents/*") &&
      toset([for arn in module.api.effective.access.ReadSecrets.resources : basename(arn)]) == toset(["server-key*", "variables-key*", "identity-key*"]) &&
      one(module.webhook.effective.access.GetBlobs.resources) == "arn:aws-us-gov:s3:::bucket/inputs/*" &&
      contains(keys(module.webhook.effective.access), "KeepAwayFromTokens")
    )
    error_message = "A public function can reach more than it needs."
  }

  assert {
    condition = (
      toset([for arn in module.api.effective.access.WriteSecrets.resources : basename(arn)]) == toset(["server-key*", "variables-key*", "identity-key*"]) &&
      one(data.aws_iam_policy_document.bucket.statement[2].resources) == "arn:aws-us-gov:s3:::bucket/secrets/identity-key*" &&
      [for arn in one(data.aws_iam_policy_document.bucket.statement[2].condition).values : basename(arn)] == ["tfleet-api", "tfleet-housekeeping"]
    )
    error_message = "The API cannot rotate the keys, or others can read the identity keys."
  }

  assert {
    condition = contains(keys(module.api.effective.access), "ListBlobs") && alltrue([
      for arns in [module.api.effective.access.GetBlobs.resources, module.api.effective.access.PutBlobs.resources, data.aws_iam_policy_document.bucket.statement[1].resources] :
      contains(arns, "arn:aws-us-gov:s3:::bucket/inputs/*")
    ])
    error_message = "The API cannot use inputs, or the rest of the account can."
  }

  assert {
    condition     = output.identity_issuer == "https://function.example.com"
    error_message = "The issuer is not the function URL."
  }

  assert {
    condition = alltrue([
      for config in [jsondecode(aws_s3_object.config.content)] :
      length(setintersection(concat(keys(config), keys(config.jobs)), ["approvals", "policies", "identity", "policy_timeout", "policy_memory_mib"])) == 0
    ])
    error_message = "The config has settings that nobody gave."
  }
}

run "external_pools_need_no_compute_provider" {
  variables {
    pools = { dc = { teams = ["default"], compute_provider = { external = {} } } }
  }

  assert {
    condition = alltrue([
      for pool in jsondecode(aws_s3_object.config.content).pools :
      pool.provider == "external" && pool.max_life == null && length(pool.compute) == 0 && output.provider.ec2 == null
    ])
    error_message = "The external pool is not what the server reads."
  }
}

run "thirty_accounts_on_two_providers" {
  variables {
    tags    = { a = "fleet", b = "fleet", c = "fleet", d = "fleet" }
    runner  = { tags = { b = "runner", c = "runner", d = "runner" } }
    api     = { public_url = "https://tfleet.example.com/" }
    iam     = { path = "/fleet/" }
    admins  = ["arn:aws-us-gov:iam::111111111111:role/platform"]
    engines = { tofu_mirror = "https://mirror.example.com/tofu" }

    compute_provider = { ec2 = { tags = { c = "ec2", d = "ec2" } } }

    storage = {
      allow_destroy = true
      kms_key       = { arn = "arn:aws-us-gov:kms:us-gov-west-1:111111111111:key/storage" }
      tags          = { b = "storage", "tfleet:fleet" = "forged" }
    }

    pools = {
      default = { reuse = true, compute_provider = { ec2 = { vpc_id = "vpc-1", subnet_ids = ["subnet-1"], tags = { d = "pool" } } } }
      prod    = { reserved = true, warm = 1, job_timeout = "450m", shapes = { memory_mib = { allowed = [4096] } }, compute_provider = { microvm = {} } }
    }

    repositories = {
      infra = { url = "git@example.com:acme/infra.git", apply_refs = ["main"], forge = { kind = "gitlab" } }
      app   = { url = "ssh://git@example.com:2222/acme/app.git", webhook_secret = "shared" }
      docs  = { url = "https://example.com/acme/docs", forge = { kind = "github", app_id = 1, secret = "app-key" }, pulls = { apply = "never" } }
    }

    role_bindings = concat(
      [{
        repository      = "infra"
        paths           = ["network"]
        pool            = "prod"
        source_identity = true
        session_tags    = true
        profiles        = { dns = { plan_role = { arn = "arn:aws-us-gov:iam::999999999999:role/dns" }, region = "us-gov-east-1" } }
      }],
      # Two bindings for each account, with the longest name that a role can have.
      [
        for index in range(60) : {
          repository = "infra"
          paths      = ["accounts/${index}/**"]
          pool       = "prod"
          plan_role  = { arn = format("arn:aws-us-gov:iam::%012d:role/plan%060d", index % 30, 0) }
          apply_role = { arn = format("arn:aws-us-gov:iam::%012d:role/apply%059d", index % 30, 0) }
        }
      ],
      [{ repository = "docs", paths = ["."] }],
    )
  }

  assert {
    condition = toset(flatten([for document in data.aws_iam_policy_document.assume_roles : document.statement[*].resources])) == toset(concat(
      ["arn:aws-us-gov:iam::999999999999:role/dns"],
      formatlist("arn:aws-us-gov:iam::%012d:role/plan%060d", range(30), 0),
      formatlist("arn:aws-us-gov:iam::%012d:role/apply%059d", range(30), 0),
    ))
    error_message = "The API may assume more or fewer roles than are bound."
  }

  assert {
    condition = toset(flatten([
      for document in data.aws_iam_policy_document.assume_roles : [
        for statement in document.statement : "${join(" ", sort(statement.actions))} ${one(statement.resources)}" if length(statement.actions) > 1
      ]
    ])) == toset(["sts:AssumeRole sts:SetSourceIdentity sts:TagSession arn:aws-us-gov:iam::999999999999:role/dns"])
    error_message = "Sessions may be labelled where no binding asks for it, or not where one does."
  }

  assert {
    condition = alltrue([
      for index, document in data.aws_iam_policy_document.assume_roles :
      length(jsonencode([for statement in document.statement : { Effect = "Allow", Action = statement.actions, Resource = statement.resources }])) < 6100 &&
      aws_iam_policy.assume_roles[index].path == "/fleet/" && aws_iam_role_policy_attachment.assume_roles[index].role == "tfleet-api"
    ])
    error_message = "A policy is too big for IAM, or is not the api role's."
  }

  assert {
    condition = jsonencode(jsondecode(aws_s3_object.config.content).role_bindings[0]) == jsonencode({
      repository      = "infra"
      paths           = ["network"]
      pool            = "prod"
      plan_role       = null
      apply_role      = null
      region          = null
      external_id     = null
      source_identity = true
      session_tags    = true
      profiles        = { dns = { plan_role = "arn:aws-us-gov:iam::999999999999:role/dns", apply_role = null, region = "us-gov-east-1" } }
    })
    error_message = "The binding in the config is not what the server reads."
  }

  assert {
    condition = alltrue([
      for pool in [jsondecode(aws_s3_object.config.content).pools[1]] :
      pool.provider == "microvm" && pool.max_life == "28800s" && endswith(pool.compute.image_arn, ":tfleet-2048") &&
      endswith(pool.compute.sizes["4096"], ":tfleet-4096") && contains(pool.shapes.blocked, "cpu")
    ]) && output.pool.lambda.name == "tfleet-pool"
    error_message = "The warm MicroVM pool is not deployed, or outlives Lambda's eight hours."
  }

  assert {
    condition = (
      toset([for arn in module.webhook.effective.access.ReadSecrets.resources : split(":", arn)[5]]) ==
      toset(["bucket/secrets/webhook-*", "bucket/secrets/shared"]) &&
      { for name, uri in output.secrets.webhook_secrets : name => basename(uri) } == { app = "shared", docs = "webhook-docs", infra = "webhook-infra" }
    )
    error_message = "The webhook function reads more or less than the webhook secrets."
  }

  assert {
    condition = (
      toset([for arn in module.api.effective.access.ReadSecrets.resources : basename(arn)]) == toset(["server-key*", "variables-key*", "identity-key*", "forge-*", "app-key"]) &&
      { for name, uri in output.secrets.forge_secrets : name => basename(uri) } == { docs = "app-key", infra = "forge-infra" }
    )
    error_message = "The api function reads more or less than its keys and the forges' credentials."
  }

  assert {
    condition = (
      [for key in ["a", "b", "c", "d"] : jsondecode(aws_s3_object.config.content).pools[0].compute.tags[key]] == ["fleet", "runner", "ec2", "pool"] &&
      aws_s3_bucket.this.tags == tomap({ a = "fleet", b = "storage", c = "fleet", d = "fleet", "tfleet:fleet" = "tfleet" })
    )
    error_message = "Tags are not layered in the documented order."
  }

  assert {
    condition = (
      endswith(aws_dynamodb_table.this.server_side_encryption[0].kms_key_arn, "/storage") &&
      endswith(one(aws_s3_bucket_server_side_encryption_configuration.this.rule).apply_server_side_encryption_by_default[0].kms_master_key_id, "/storage") &&
      contains(module.api.effective.access.UseStorageKey.actions, "kms:GenerateDataKey")
    )
    error_message = "The storage key is not used, or not granted."
  }

  assert {
    condition = (
      !aws_dynamodb_table.this.deletion_protection_enabled && aws_s3_bucket.this.force_destroy &&
      data.aws_iam_policy_document.bucket.statement[*].sid == tolist(["TlsOnly", "FleetAndAdminsOnly", "HideIdentityKeys"])
    )
    error_message = "allow_destroy leaves something in a destroy's way."
  }

  assert {
    condition     = !contains(keys(output.provider.microvm.log_groups), "runners")
    error_message = "MicroVMs get a role unasked, which a job could take."
  }

  assert {
    condition     = output.api.url == "https://tfleet.example.com" && output.api.function_url == "https://function.example.com"
    error_message = "The public URL is not used."
  }
}

run "plan_works_while_every_arn_and_id_is_unknown" {
  command = plan

  module {
    source = "./tests/unknown-inputs"
  }

  assert {
    condition     = module.fleet.provider.microvm.build_role.name == "tfleet-microvm-build" && module.roles.plan_role.name == "tfleet-plan"
    error_message = "The plan is incomplete."
  }
}
