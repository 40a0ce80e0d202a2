# What the fleet runs. These become tfleet.toml's keys, which docs/reference/configuration.md describes.
# A duration is a whole number and one of s, m, h and d.

variable "pools" {
  description = "The pools, by name. A job takes the first that fits, in the order of their names."
  type = map(object({
    tags            = optional(map(string), {}) # Route jobs; they are not AWS tags.
    default         = optional(bool, false)     # Takes untagged jobs although it has tags.
    reserved        = optional(bool, false)     # Takes only the jobs that a role binding sends.
    teams           = optional(list(string), [])
    max             = optional(number, 4)
    warm            = optional(number, 0)
    reuse           = optional(bool, false)
    idle_timeout    = optional(string, "60s")
    boot_timeout    = optional(string, "5m")
    failure_timeout = optional(string, "30m")   # How long a job waits while no runner can start.
    job_timeout     = optional(string)          # In place of jobs.timeout.
    max_life        = optional(string)          # By default an hour more than the longest job needs.
    env             = optional(map(string), {}) # Not for secrets: it is in the Terraform state.
    pass_env        = optional(list(string), [])

    fallback = optional(list(string), []) # Other pools to try, in order, when AWS has no capacity.
    max_age  = optional(string)           # At this age a runner is replaced, once it is idle.
    warm_schedule = optional(list(object({
      cron      = string # Matches each minute of the period, as "* 8-17 * * MON-FRI" does.
      time_zone = optional(string, "UTC")
      warm      = number
    })), [])

    # In place of those in jobs.limits.
    limits = optional(object({ disk_mib = optional(number), memory_mib = optional(number), processes = optional(number) }), {})

    # Which other machines a job may ask for; none without it. On MicroVMs, only `memory_mib.allowed`.
    shapes = optional(object({
      blocked       = optional(list(string), [])
      instance_type = optional(object({ allowed = optional(list(string)), denied = optional(list(string), []) }), {})
      image         = optional(object({ allowed = optional(list(string)), denied = optional(list(string), []) }), {})
      cpu           = optional(object({ allowed = optional(list(number)), denied = optional(list(number), []), max = optional(number) }), {})
      memory_mib    = optional(object({ allowed = optional(list(number)), denied = optional(list(number), []), max = optional(number) }), {})
      disk_gib      = optional(object({ allowed = optional(list(number)), denied = optional(list(number), []), max = optional(number) }), {})
    }))

    # Exactly one of the three.
    compute_provider = object({
      external = optional(object({})) # Your own machines, which run `tfleet runner start`.

      ec2 = optional(object({
        vpc_id             = string
        subnet_ids         = list(string)
        public_ip          = optional(bool, true) # False needs a NAT gateway or a proxy of yours.
        egress_cidr_blocks = optional(list(string), ["0.0.0.0/0", "::/0"])
        security_group_ids = optional(list(string), []) # Beside the pool's own group.
        architecture       = optional(string, "x86_64")
        instance_types     = optional(list(string))    # By default several with 2 vCPUs and 8 GiB.
        spot               = optional(string, "plans") # Or "always", or "never".
        setup_script       = optional(string)          # Run as root before the agent. Jobs can read it.
        tags               = optional(map(string), {})

        # A parameter of data type aws:ec2:image. By default the latest Amazon Linux 2023.
        ami = optional(object({ ssm_parameter = optional(object({ arn = string })) }), {})

        volume = optional(object({
          size        = optional(number, 30)          # GiB.
          device_name = optional(string, "/dev/xvda") # The image's root device.
        }), {})
      }))

      microvm = optional(object({
        memory           = optional(number, 2048) # Baseline MiB of the image that the module builds.
        egress_connector = optional(object({ arn = string }))

        # In place of a built image. The fleet ends every MicroVM of it that it does not know.
        image = optional(object({ arn = string, version = optional(string) }))
      }))
    })
  }))
  nullable = false

  validation {
    condition     = length(var.pools) > 0
    error_message = "pools must have at least one pool."
  }

  validation {
    condition     = alltrue([for name in keys(var.pools) : can(regex(local.formats.name, name)) && !startswith(name, "command-")])
    error_message = "The names in pools must be 1 to 100 letters, digits, `.`, `_` or `-`, starting with a letter or digit, and not with `command-`."
  }

  validation {
    condition     = alltrue([for pool in var.pools : length([for name, settings in pool.compute_provider : name if settings != null]) == 1])
    error_message = "pools.*.compute_provider must have exactly one of ec2, microvm and external."
  }

  validation {
    condition = alltrue([
      for pool in var.pools :
      length(pool.teams) == 1 && pool.warm == 0 && length(pool.warm_schedule) == 0 && length(pool.fallback) == 0 && !pool.reuse && pool.max_life == null
      if pool.compute_provider.external != null
    ])
    error_message = "An external pool needs one team in `teams`, and takes no warm, warm_schedule, fallback, reuse or max_life."
  }

  validation {
    condition     = alltrue([for pool in var.pools : pool.compute_provider.ec2 != null || (pool.compute_provider.microvm != null && can(length(pool.shapes.memory_mib.allowed))) if pool.shapes != null])
    error_message = "pools.*.shapes is for EC2 pools, and for MicroVM pools that list memory_mib.allowed."
  }

  validation {
    condition = alltrue([
      for key in flatten([for pool in var.pools : pool.shapes[*].blocked]) :
      contains(["instance_type", "cpu", "memory_mib", "disk_gib", "image", "spot"], key)
    ])
    error_message = "pools.*.shapes.blocked may list instance_type, cpu, memory_mib, disk_gib, image and spot."
  }

  validation {
    condition = alltrue(flatten([
      for shapes in flatten([for pool in var.pools : pool.shapes[*]]) : [
        for rule in [shapes.instance_type, shapes.image] : [
          for pattern in concat(coalesce(rule.allowed, []), rule.denied) : can(regex("^[A-Za-z0-9._:/*?-]{1,200}$", pattern))
        ]
      ]
    ]))
    error_message = "pools.*.shapes.instance_type and image must list names, with `*` or `?` where they may differ."
  }

  validation {
    condition = alltrue(flatten([
      for shapes in flatten([for pool in var.pools : pool.shapes[*]]) : [
        for rule in [shapes.cpu, shapes.memory_mib, shapes.disk_gib] : [
          for size in concat(coalesce(rule.allowed, []), rule.denied, rule.max[*]) : size >= 1 && size % 1 == 0
        ]
      ]
    ]))
    error_message = "pools.*.shapes.cpu, memory_mib and disk_gib must hold whole numbers from 1."
  }

  validation {
    condition = alltrue([
      for limit in flatten([for pool in var.pools : values(pool.limits)]) : can(regex("^[1-9][0-9]{0,8}$", limit)) if limit != null
    ])
    error_message = "pools.*.limits must hold whole numbers from 1 to 999999999."
  }

  validation {
    condition     = alltrue([for pool in var.pools : pool.max >= 1 && pool.max <= 2000 && pool.max % 1 == 0])
    error_message = "pools.*.max must be a whole number from 1 to 2000."
  }

  validation {
    condition     = alltrue([for pool in var.pools : pool.warm >= 0 && pool.warm <= pool.max && pool.warm % 1 == 0])
    error_message = "pools.*.warm must be a whole number from 0 to the pool's max."
  }

  validation {
    condition = alltrue(flatten([
      for pool in var.pools : [
        for period in pool.warm_schedule :
        can(regex("^(\\*|\\S*-\\S*)( +\\S+){4}$", period.cron)) && period.warm >= 0 && period.warm <= pool.max && period.warm % 1 == 0
      ]
    ]))
    error_message = "pools.*.warm_schedule needs a cron pattern such as \"* 8-17 * * MON-FRI\", and a whole warm from 0 to the pool's max."
  }

  validation {
    condition     = alltrue([for name, pool in var.pools : length(setsubtract(pool.fallback, setsubtract(keys(var.pools), [name]))) == 0])
    error_message = "pools.*.fallback must name other pools."
  }

  validation {
    condition = alltrue(flatten([
      for pool in var.pools : [for team in pool.teams : can(regex(local.formats.name, team))]
    ]))
    error_message = "Each of pools.*.teams must be 1 to 100 letters, digits, `.`, `_` or `-`, starting with a letter or digit."
  }

  validation {
    condition = alltrue(flatten([
      for pool in var.pools : [for name, value in pool.env : can(regex("^[^=\\x00]+$", name)) && value != null]
    ]))
    error_message = "pools.*.env must give each variable a name without `=`, and a value."
  }

  validation {
    condition = alltrue(flatten([
      for pool in var.pools : [
        for text in [pool.idle_timeout, pool.boot_timeout, pool.failure_timeout, pool.job_timeout, pool.max_age, pool.max_life] :
        can(regex(local.formats.duration, text)) if text != null
      ]
    ]))
    error_message = "pools.*.idle_timeout, boot_timeout, failure_timeout, job_timeout, max_age and max_life must be durations such as 90s, 15m, 6h or 7d."
  }
}

variable "repositories" {
  description = "The repositories whose webhooks the fleet takes, by name."
  type = map(object({
    url            = string
    team           = optional(string, "default")
    tags           = optional(map(string), {}) # Choose the pool of its jobs.
    apply_refs     = optional(list(string), [])
    webhook_secret = optional(string) # A parameter's name below ssm.path; webhook-NAME by default.

    # With a forge, its pull requests and pushes are planned. docs/guides/pull-requests.md has each key.
    forge = optional(object({
      kind    = string
      api_url = optional(string)
      project = optional(string)
      app_id  = optional(number)
      secret  = optional(string) # A parameter's name below ssm.path; forge-NAME by default.
    }))

    pulls = optional(object({
      apply             = optional(string, "before_merge")
      require           = optional(list(string), ["approved", "mergeable"])
      apply_permission  = optional(string, "write")
      on_push           = optional(string, "plan")
      ask_above         = optional(number, 50)
      plan_drafts       = optional(bool, false)
      atlantis_commands = optional(bool, false)

      allow_custom_workflows = optional(bool, false)
    }), {})
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for name in keys(var.repositories) : can(regex(local.formats.name, name)) && length(name) <= 92])
    error_message = "The names in repositories must be 1 to 92 letters, digits, `.`, `_` or `-`, starting with a letter or digit."
  }

  validation {
    condition     = alltrue([for repository in var.repositories : can(regex(local.formats.git_url, repository.url))])
    error_message = "repositories.*.url must be https://host/path, ssh://user@host/path or user@host:path, with no password or token in it."
  }

  validation {
    condition     = alltrue([for repository in var.repositories : can(regex(local.formats.name, repository.team))])
    error_message = "repositories.*.team must be 1 to 100 letters, digits, `.`, `_` or `-`, starting with a letter or digit."
  }

  validation {
    condition = alltrue([
      for repository in var.repositories :
      can(regex(local.formats.name, repository.webhook_secret)) && !can(regex(local.formats.own_secret, repository.webhook_secret))
      if repository.webhook_secret != null
    ])
    error_message = "repositories.*.webhook_secret must be a parameter's name below ssm.path, not its value, and none of server-key*, variables-key*, identity-key* and admin-token."
  }

  validation {
    condition     = alltrue([for repository in var.repositories : contains(["github", "gitlab", "gitea"], repository.forge.kind) if repository.forge != null])
    error_message = "repositories.*.forge.kind must be github, gitlab or gitea."
  }

  validation {
    condition = alltrue([
      for secret in flatten([for repository in var.repositories : repository.forge[*].secret]) :
      can(regex(local.formats.name, secret)) && !startswith(secret, "webhook-") && !can(regex(local.formats.own_secret, secret))
      if secret != null
    ])
    error_message = "repositories.*.forge.secret must be a parameter's name below ssm.path, not its value, and none of webhook-*, server-key*, variables-key*, identity-key* and admin-token."
  }

  validation {
    condition = alltrue([
      for rules in values(var.repositories)[*].pulls :
      contains(["before_merge", "after_merge", "never"], rules.apply) &&
      length(setsubtract(rules.require, ["approved", "mergeable"])) == 0 &&
      contains(["write", "admin"], rules.apply_permission) &&
      contains(["ignore", "plan", "apply"], rules.on_push)
    ])
    error_message = "In repositories.*.pulls, apply must be before_merge, after_merge or never; require may hold approved and mergeable; apply_permission must be write or admin; and on_push must be ignore, plan or apply."
  }

  validation {
    condition     = alltrue([for repository in var.repositories : length(repository.apply_refs) > 0 || repository.pulls.apply == "never" if repository.forge != null])
    error_message = "A repository with a forge needs apply_refs, unless its pulls.apply is never."
  }
}

variable "role_bindings" {
  description = "Which roles and pool a root gets. The first binding that matches wins, and a root that matches none gets no role."
  type = list(object({
    repository      = string
    paths           = list(string) # Globs over the root's directory; "." is the top.
    pool            = optional(string)
    plan_role       = optional(object({ arn = string }))
    apply_role      = optional(object({ arn = string }))
    region          = optional(string)
    external_id     = optional(string)
    source_identity = optional(bool, false)
    session_tags    = optional(bool, false)

    # Roles for the AWS profiles that the root names.
    profiles = optional(map(object({
      plan_role  = optional(object({ arn = string }))
      apply_role = optional(object({ arn = string }))
      region     = optional(string)
    })), {})
  }))
  default  = []
  nullable = false

  validation {
    condition     = alltrue([for binding in var.role_bindings : length(binding.paths) > 0 && length(compact(binding.paths)) == length(binding.paths)])
    error_message = "role_bindings[*].paths must list at least one glob, and no empty one. `**` matches every root."
  }

  validation {
    condition = alltrue(flatten([
      for binding in var.role_bindings : [
        for holder in concat([binding], values(binding.profiles)) : [
          for role in concat(holder.plan_role[*], holder.apply_role[*]) : can(regex(local.formats.role, role.arn))
        ]
      ]
    ]))
    error_message = "In role_bindings, plan_role.arn and apply_role.arn must be the ARNs of IAM roles, without wildcards."
  }

  validation {
    condition = alltrue(flatten([
      for binding in var.role_bindings : [
        for holder in concat([binding], values(binding.profiles)) : can(regex("^[a-z0-9-]{1,32}$", holder.region)) if holder.region != null
      ]
    ]))
    error_message = "In role_bindings, region must be a region's name, such as eu-west-1."
  }

  validation {
    condition = alltrue([
      for binding in var.role_bindings : can(regex("^[\\w+=,.@:/-]{2,}$", binding.external_id)) && length(binding.external_id) <= 1224
      if binding.external_id != null
    ])
    error_message = "role_bindings[*].external_id must be 2 to 1224 letters, digits or _+=,.@:/- characters."
  }

  validation {
    condition = alltrue(flatten([
      for binding in var.role_bindings : [
        for name in keys(binding.profiles) : can(regex("^[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}$", name)) && name != "default"
      ]
    ]))
    error_message = "The names in role_bindings[*].profiles must be 1 to 64 letters, digits or ._@+- characters, and not `default`: that is the binding's own roles."
  }
}

variable "hooks" {
  description = "Commands that run before or after a stage, in this order. Not for secrets: they are in the Terraform state."
  type = list(object({
    name         = string
    when         = string
    run          = string
    timeout      = optional(string, "10m")
    teams        = optional(list(string), [])
    workspaces   = optional(list(string), [])
    repositories = optional(list(string), [])
    paths        = optional(list(string), [])
    pools        = optional(list(string), [])
  }))
  default  = []
  nullable = false

  validation {
    condition     = alltrue([for hook in var.hooks : can(regex("^(before|after)_(parse|init|plan|apply|graph)$", hook.when))])
    error_message = "hooks.*.when must be before_ or after_, and one of parse, init, plan, apply and graph."
  }

  validation {
    condition     = alltrue([for hook in var.hooks : can(regex(local.formats.name, hook.name)) && can(regex(local.formats.duration, hook.timeout))])
    error_message = "hooks.*.name must be letters, digits, ., _ or -, and timeout a duration such as 90s or 15m."
  }
}

variable "drift" {
  description = "Scheduled checks for drift. The first rule that covers a workspace is its own."
  type = list(object({
    every        = string
    correct      = optional(bool, false)
    follow       = optional(bool, false)
    teams        = optional(list(string), [])
    workspaces   = optional(list(string), [])
    repositories = optional(list(string), [])
    paths        = optional(list(string), [])
  }))
  default  = []
  nullable = false

  validation {
    condition     = alltrue([for rule in var.drift : can(regex(local.formats.duration, rule.every))])
    error_message = "drift.*.every must be a duration such as 6h or 1d."
  }
}

variable "notifications" {
  description = "Where to tell of drift, failures and plans that wait. The parameter `notify-NAME` holds a webhook's signing key, which is made for you, or Slack's URL, which you put there."
  type = map(object({
    format       = optional(string, "webhook")
    url          = optional(string)
    on           = optional(list(string), [])
    teams        = optional(list(string), [])
    workspaces   = optional(list(string), [])
    repositories = optional(list(string), [])
    paths        = optional(list(string), [])
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for channel in var.notifications : channel.format == (channel.url == null ? "slack" : "webhook")])
    error_message = "A notification has the format webhook and a url, or the format slack and none."
  }

  validation {
    condition     = alltrue([for channel in var.notifications : length(setsubtract(channel.on, ["drift", "failure", "approval", "break_glass"])) == 0])
    error_message = "notifications.*.on may hold drift, failure, approval and break_glass."
  }
}

variable "cloud" {
  description = "`replaces` lists the hosts that this fleet stands in for in `cloud` blocks and module sources."
  type        = object({ replaces = optional(list(string), []) })
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for host in var.cloud.replaces : can(regex("^[A-Za-z0-9.-]+(:[0-9]+)?$", host))])
    error_message = "cloud.replaces must hold hosts, such as app.terraform.io."
  }
}

variable "public_url" {
  description = "Where people reach the console, if not at the function URL. Unlike api.public_url, it must not depend on the outputs of this module."
  type        = string
  default     = null

  validation {
    condition     = var.public_url == null || can(regex("^https://[^/?#]+/?$", var.public_url))
    error_message = "public_url must be an https URL with no path."
  }

  validation {
    condition     = var.public_url != null || var.oidc == null || var.api.public_url == null
    error_message = "With oidc and api.public_url, set public_url too, for single sign-on to return to."
  }
}

variable "oidc" {
  description = "Single sign-on for the console. Put the client's secret, if it has one, in the object `secrets/oidc-client-secret`."
  type = object({
    issuer       = string
    client_id    = string
    groups       = list(object({ group = string, role = string, team = optional(string, "default") }))
    scopes       = optional(list(string), ["profile", "email"])
    user_claim   = optional(string, "email")
    groups_claim = optional(string, "groups")
    token_life   = optional(string, "7d")
  })
  default = null

  validation {
    condition     = alltrue([for oidc in var.oidc[*] : startswith(oidc.issuer, "https://") && can(regex(local.formats.duration, oidc.token_life))])
    error_message = "oidc.issuer must be an https URL, and oidc.token_life a duration such as 7d."
  }

  validation {
    condition = alltrue([
      for groups in var.oidc[*].groups :
      length(groups) > 0 && length(setsubtract(groups[*].role, ["viewer", "developer", "planner", "applier", "admin"])) == 0
    ])
    error_message = "oidc.groups needs an entry, and each a role: viewer, developer, planner, applier or admin."
  }
}

variable "audit" {
  description = "How long the audit log keeps an entry."
  type        = object({ retention = optional(string, "400d") })
  default     = {}
  nullable    = false

  validation {
    condition     = can(regex(local.formats.duration, var.audit.retention))
    error_message = "audit.retention must be a duration such as 400d."
  }
}

variable "jobs" {
  description = "Limits for all jobs."
  type = object({
    timeout       = optional(string, "6h")
    queue_timeout = optional(string, "24h")
    cancel_grace  = optional(string, "3m")
    lease         = optional(string, "60s")
    retention     = optional(string, "30d")
    queue_depth   = optional(number, 5000) # Unfinished jobs in one workspace.
    speed_ups     = optional(bool, true)   # Off, the engine runs as it would by hand.

    # What a check of policies may use.
    policy_timeout    = optional(string)
    policy_memory_mib = optional(number)

    # What one job may use; docs/guides/runners.md has the defaults.
    limits = optional(object({ disk_mib = optional(number), memory_mib = optional(number), processes = optional(number) }), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for name, text in var.jobs : can(regex(local.formats.duration, text)) if text != null && !contains(["limits", "policy_memory_mib", "queue_depth", "speed_ups"], name)])
    error_message = "jobs.${join(" and jobs.", [for name, text in var.jobs : name if text != null && !contains(["limits", "policy_memory_mib", "queue_depth", "speed_ups"], name) && !can(regex(local.formats.duration, text))])} must be a duration such as 90s, 15m, 6h or 7d."
  }

  validation {
    condition     = alltrue([for limit in values(var.jobs.limits) : can(regex("^[1-9][0-9]{0,8}$", limit)) if limit != null])
    error_message = "jobs.limits must hold whole numbers from 1 to 999999999."
  }

  validation {
    condition     = can(regex("^[1-9][0-9]{0,8}$", var.jobs.queue_depth))
    error_message = "jobs.queue_depth must be a whole number from 1 to 999999999."
  }

  validation {
    condition     = var.jobs.policy_memory_mib == null || can(regex("^[1-9][0-9]{0,8}$", var.jobs.policy_memory_mib))
    error_message = "jobs.policy_memory_mib must be a whole number from 1 to 999999999."
  }
}

variable "engines" {
  description = "Where runners download Terraform and OpenTofu, in place of the makers' sites, and the public keys that sign a mirror's own builds."
  type = object({
    terraform_mirror      = optional(string)
    tofu_mirror           = optional(string)
    terraform_signing_key = optional(string)
    tofu_signing_key      = optional(string)
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for url in [var.engines.terraform_mirror, var.engines.tofu_mirror] : can(regex(local.formats.http_url, url)) if url != null])
    error_message = "engines.terraform_mirror and engines.tofu_mirror must be HTTP(S) URLs, with no credential or query."
  }
}
