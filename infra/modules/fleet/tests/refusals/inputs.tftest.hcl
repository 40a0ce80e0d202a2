run "each_wrong_input_is_named" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }
    prefix    = "My_Fleet"             # refused: prefix must be
    tags      = { "aws:owner" = "me" } # refused: tags may hold
    # refused: jobs.queue_depth must be
    jobs    = { lease = "1h 30m", queue_depth = 0 }                     # refused: jobs.lease must be
    engines = { tofu_mirror = "https://me:secret@example.com" }         # refused: engines.tofu_mirror
    api     = { public_url = "tfleet.example.com" }                     # refused: api.public_url
    runner  = { role = { arn = "runner" } }                             # refused: runner.role.arn
    storage = { kms_key = { arn = "arn:aws:kms:eu-west-1:1:alias/a" } } # refused: storage.kms_key.arn

    pools = {
      command-x = {                # refused: The names in pools
        compute_provider = {}      # refused: pools.*.compute_provider must
        max              = 2001    # refused: pools.*.max
        warm             = 2002    # refused: pools.*.warm
        teams            = ["a b"] # refused: pools.*.teams
        idle_timeout     = "0s"    # refused: pools.*.idle_timeout

        env = { "A=B" = "c" } # refused: pools.*.env
      }
    }

    repositories = {
      "acme/infra" = {                                     # refused: The names in repositories
        url            = "https://token@example.com/infra" # refused: repositories.*.url
        team           = ""                                # refused: repositories.*.team
        webhook_secret = "server-key"                      # refused: repositories.*.webhook_secret
      }
    }

    role_bindings = [{
      repository  = "infra"
      paths       = []                                           # refused: role_bindings[*].paths
      plan_role   = { arn = "arn:aws:iam::111111111111:role/*" } # refused: In role_bindings, plan_role.arn
      region      = "Ireland"                                    # refused: In role_bindings, region
      external_id = "x"                                          # refused: role_bindings[*].external_id
      profiles    = { default = {} }                             # refused: role_bindings[*].profiles
    }]

    lambda = {
      architecture         = "amd64"                                      # refused: lambda.architecture
      memory               = { api = 64 }                                 # refused: lambda.memory must be whole
      reserved_concurrency = { scale_up = 0 }                             # refused: The keys of lambda.memory
      vpc                  = { subnet_ids = [], security_group_ids = [] } # refused: lambda.vpc
      s3_bucket            = { name = "s3://code" }                       # refused: lambda.s3_bucket.name
      kms_key              = { arn = "key" }                              # refused: lambda.kms_key.arn
      # refused: lambda.reserved_concurrency must be whole
    }

    iam = {
      instance_profile_path = "/fleet"             # refused: iam.instance_profile_path
      permissions_boundary  = { arn = "boundary" } # refused: iam.permissions_boundary.arn
    }

    ssm = {
      path    = "/AWS/fleet"    # refused: ssm.path must
      kms_key = { arn = "key" } # refused: ssm.kms_key.arn
    }

    observability = {
      logs = {
        level             = "verbose"       # refused: observability.logs.level
        retention_in_days = 10              # refused: observability.logs.retention_in_days
        class             = "DELIVERY"      # refused: observability.logs.class must be
        kms_key           = { arn = "key" } # refused: observability.logs.kms_key.arn
      }
      metrics = {
        enabled   = true        # refused: observability.metrics needs
        namespace = "AWS/Fleet" # refused: observability.metrics.namespace
      }
      alarms = {
        actions           = ["pager"] # refused: observability.alarms.actions
        queue_age_seconds = 86400     # refused: observability.alarms.queue_age_seconds
      }
    }
  }
}
