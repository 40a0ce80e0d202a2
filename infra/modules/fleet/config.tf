# The server's config: tfleet.toml's type, as JSON. Functions read one version of the object, so
# each changes over at a single moment.

locals {
  config_key = "config/tfleet.json"

  # S3 may give no version in the first minutes of versioning. `null` is its name for that one.
  config_version = coalesce(aws_s3_object.config.version_id, "null")

  compute = merge(concat(
    [for _ in range(local.ec2_count) : module.ec2[0].compute],
    [for _ in range(local.microvm_count) : module.microvm[0].compute],
  )...)

  given_issuer = one([for url in var.identity.issuer[*] : trimsuffix(url, "/")])

  # The settings of policy-variables.tf. The config leaves out their nulls, and those that are empty.
  policy_config = {
    approvals      = [for rule in var.approvals : { for key, value in rule : key => value if value != null }]
    groups         = var.groups
    forge_accounts = var.forge_accounts
    identity       = { for key, value in merge(var.identity, { issuer = local.given_issuer }) : key => value if value != null }

    policies = [
      for set in var.policies : merge(
        { for key, value in set : key => value if key != "path" && value != null },
        { files = { for name in fileset(set.path, "**") : name => file("${set.path}/${name}") if can(regex(local.formats.policy_file, name)) } },
      )
    ]
  }

  config = {
    hooks   = var.hooks
    jobs    = { for key, value in var.jobs : key => value if value != null }
    engines = var.engines
    drift   = var.drift
    audit   = var.audit
    oidc    = var.oidc
    cloud   = var.cloud

    public_url = var.public_url

    notifications = [for name, channel in var.notifications : merge(channel, { name = name })]

    pools = [
      for name, pool in var.pools : merge(
        { for key, value in pool : key => value if key != "compute_provider" },
        {
          name     = name
          provider = one([for provider, settings in pool.compute_provider : provider if settings != null])
          max_life = pool.compute_provider.external == null ? "${local.max_life[name]}s" : null
          compute  = merge([for owner, settings in local.compute : settings if owner == name]...)
        },
        # Of a MicroVM, a job can choose only the memory.
        { for shapes in pool.shapes[*] : "shapes" => merge(shapes, { blocked = concat(shapes.blocked, ["instance_type", "cpu", "disk_gib", "image", "spot"]) }) if pool.compute_provider.microvm != null },
      )
    ]

    repositories = [for name, repository in var.repositories : merge(repository, { name = name })]

    role_bindings = [
      for binding in var.role_bindings : merge(binding, {
        plan_role  = one(binding.plan_role[*].arn)
        apply_role = one(binding.apply_role[*].arn)
        profiles = {
          for name, profile in binding.profiles : name => {
            plan_role  = one(profile.plan_role[*].arn)
            apply_role = one(profile.apply_role[*].arn)
            region     = profile.region
          }
        }
      })
    ]
  }
}

resource "aws_s3_object" "config" {
  bucket       = local.bucket.name
  key          = local.config_key
  content_type = "application/json"
  content      = jsonencode(merge(local.config, { for key, value in local.policy_config : key => value if length(value) > 0 }))

  # An object takes ten tags at most.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  # A new binding's grant comes before the binding, and the bucket's policy before any secret.
  depends_on = [aws_iam_role_policy_attachment.assume_roles, aws_s3_bucket_policy.this]

  lifecycle {
    precondition {
      condition     = length(local.hasty_pools) == 0
      error_message = "boot_timeout must be longer than the 90s that scale-up may run for. See ${join(", ", local.hasty_pools)}."
    }

    precondition {
      condition     = length(local.short_lived_pools) == 0
      error_message = "A runner must outlive its job: max_life, which is at most 8h on MicroVMs, must be at least job_timeout (or jobs.timeout) + boot_timeout + jobs.cancel_grace + 5 x jobs.lease. See ${join(", ", local.short_lived_pools)}."
    }

    precondition {
      condition     = length(local.unrouted_repositories) == 0
      error_message = "A repository's tags must lead to a pool that is open to its team and not reserved. See ${join(", ", local.unrouted_repositories)}."
    }

    precondition {
      condition     = length(local.bindings_to_unknown_repositories) == 0
      error_message = "A role binding must name one of `repositories`. See ${join(", ", local.bindings_to_unknown_repositories)}."
    }

    precondition {
      condition     = length(local.bindings_to_closed_pools) == 0
      error_message = "A role binding's pool must be one of `pools`, and open to its repository's team. See ${join(", ", local.bindings_to_closed_pools)}."
    }

    precondition {
      condition     = length(local.bindings_to_reused_runners) == 0
      error_message = "A role binding with a role must not land on a pool with `reuse`, where an earlier job could lie in wait for its credentials. See ${join(", ", local.bindings_to_reused_runners)}."
    }
  }
}
