run "each_wrong_input_is_named" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }
    prefix    = "My_Fleet"             # refused: prefix must be
    tags      = { "aws:owner" = "me" } # refused: tags may hold
    # refused: jobs.queue_depth must be
    # refused: jobs.policy_memory_mib must be
    jobs    = { lease = "1h 30m", queue_depth = 0, policy_memory_mib = 0.5 } # refused: jobs.lease must be
    engines = { tofu_mirror = "https://me:secret@example.com" }              # refused: engines.tofu_mirror
    api     = { public_url = "tfleet.example.com" }                          # refused: api.public_url
    runner  = { role = { arn = "runner" } }                                  # refused: runner.role.arn
    storage = { kms_key = { arn = "arn:aws:kms:eu-west-1:1:alias/a" } }      # refused: storage.kms_key.arn

    hooks = [{
      name = "a b"         # refused: hooks.*.name
      when = "during_plan" # refused: hooks.*.when
      run  = "true"
    }]

    public_url = "tfleet.example.com"    # refused: public_url must
    audit      = { retention = "never" } # refused: audit.retention

    oidc = {
      issuer    = "http://example.com"                # refused: oidc.issuer
      groups    = [{ group = "ops", role = "owner" }] # refused: oidc.groups
      client_id = "tfleet"
    }

    drift = [{ every = "daily" }] # refused: drift.*.every

    approvals = [{
      name    = "a b"  # refused: approvals.*.name
      count   = 11     # refused: approvals.*.count
      changes = "some" # refused: approvals.*.changes
    }]

    policies = [{
      name        = "a b"           # refused: policies.*.name
      path        = "tests/missing" # refused: policies.*.path
      enforcement = "mandatory"     # refused: policies.*.enforcement
    }]

    identity = {
      issuer     = "id.example.com" # refused: identity.issuer
      token_life = "long"           # refused: identity.token_life
    }

    notifications = {
      chat = {
        format = "slack"
        url    = "https://example.com" # refused: A notification has the format
        on     = ["success"]           # refused: notifications.*.on
      }
    }

    pools = {
      command-x = {             # refused: The names in pools
        compute_provider = {}   # refused: pools.*.compute_provider must
        max              = 2001 # refused: pools.*.max
        warm             = 2002 # refused: pools.*.warm must

        fallback      = ["none"]                           # refused: pools.*.fallback
        warm_schedule = [{ cron = "0 8 * * *", warm = 1 }] # refused: pools.*.warm_schedule

        teams        = ["a b"] # refused: pools.*.teams
        idle_timeout = "0s"    # refused: pools.*.idle_timeout

        env = { "A=B" = "c" } # refused: pools.*.env
      }

      dc = {
        compute_provider = { external = {} } # refused: An external pool needs

        # refused: pools.*.shapes is for
        shapes = {
          blocked = ["gpu"]               # refused: pools.*.shapes.blocked
          image   = { allowed = ["a b"] } # refused: pools.*.shapes.instance_type and image
          cpu     = { max = 0.5 }         # refused: pools.*.shapes.cpu
        }
      }
    }

    repositories = {
      "acme/infra" = {                                     # refused: The names in repositories
        url            = "https://token@example.com/infra" # refused: repositories.*.url
        team           = ""                                # refused: repositories.*.team
        webhook_secret = "identity-key.2"                  # refused: repositories.*.webhook_secret

        # refused: A repository with a forge needs apply_refs
        pulls = { on_push = "destroy" } # refused: In repositories.*.pulls
        forge = {
          kind   = "bitbucket"   # refused: repositories.*.forge.kind
          secret = "admin-token" # refused: repositories.*.forge.secret
        }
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
