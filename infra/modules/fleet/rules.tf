# What the variables' validations compare with.
locals {
  formats = {
    name      = "^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
    duration  = "^[1-9]\\d{0,5}[smhd]$"
    tag_key   = "^[\\pL\\pN _.:/=+@-]{1,128}$"
    tag_value = "^[\\pL\\pN _.:/=+@-]{0,256}$"
    http_url  = "^https?://[^/@?#\\s]+(/[^?#\\s]*)?$"
    git_url   = "^((https?|git|file)://[^/@]*/|ssh://([^/@:]+@)?\\w[^/@]*/|([^/@:]+@)?\\w[^/@:]*:/?[^/:]|/)\\S*$"
    kms_key   = "^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/.+$"
    policy    = "^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+$"
    role      = "^arn:[a-z-]+:iam::\\d{12}:role/[\\w+=,.@/-]+$"

    policy_file = "(\\.(rego|json|yaml|yml)|(^|/)policies\\.hcl)$"
    own_secret  = "^(admin-token$|server-key|variables-key|identity-key)"
  }

  log_retentions = [0, 1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]

  functions = ["api", "webhook", "scale-up", "scale-down", "pool", "job-retry", "reporter", "housekeeping"]

  artifact_files = distinct(concat(
    ["${var.lambda.architecture}/lambda.zip"],
    [for pool in local.ec2_pools : "${pool.architecture}/tfleet-agent" if contains(["x86_64", "arm64"], pool.architecture)],
    [for pool in local.microvm_pools : "arm64/microvm-image.zip" if pool.image == null],
  ))
}

# The rules that span several inputs, which config.tf enforces. Each list names the inputs that
# break one. None reads an ARN, so all are decided at plan.
locals {
  unit_seconds = { s = 1, m = 60, h = 3600, d = 86400 }

  seconds = {
    for text in toset(compact(concat(
      [var.jobs.timeout, var.jobs.cancel_grace, var.jobs.lease],
      flatten([for pool in var.pools : [pool.boot_timeout, pool.job_timeout, pool.max_life]]),
    ))) : text => tonumber(regex("\\d+", text)) * local.unit_seconds[substr(text, -1, 1)]
  }

  life_needed = {
    for name, pool in var.pools : name => sum([
      local.seconds[coalesce(pool.job_timeout, var.jobs.timeout)],
      local.seconds[pool.boot_timeout],
      local.seconds[var.jobs.cancel_grace],
      local.seconds[var.jobs.lease] * 5,
    ])
  }

  # A warm runner is replaced once it has less life left than a job needs, so the spare hour is how
  # long one waits.
  max_life = {
    for name, pool in var.pools : name => (
      pool.max_life != null ? local.seconds[pool.max_life] :
      pool.compute_provider.microvm != null ? min(local.life_needed[name] + 3600, local.microvm_life) :
      local.life_needed[name] + 3600
    )
  }
  microvm_life = 8 * 3600

  # Or a launch could still be under way when its runner is given up.
  hasty_pools = [for name, pool in var.pools : "pools.${name}" if local.seconds[pool.boot_timeout] <= 90]

  short_lived_pools = [
    for name, pool in var.pools : "pools.${name}"
    if local.max_life[name] < local.life_needed[name] || (pool.compute_provider.microvm != null && local.max_life[name] > local.microvm_life)
  ]

  open_pools = {
    for name, repository in var.repositories : name => {
      for pool_name, pool in var.pools : pool_name => pool if length(pool.teams) == 0 || contains(pool.teams, repository.team)
    }
  }

  # The server's routing: the first of these takes the repository's jobs.
  fitting_pools = {
    for name, repository in var.repositories : name => [
      for pool_name, pool in local.open_pools[name] : pool_name
      if !pool.reserved && (
        length(repository.tags) == 0
        ? length(pool.tags) == 0 || pool.default
        : alltrue([for key, value in repository.tags : lookup(pool.tags, key, null) == value])
      )
    ]
  }

  unrouted_repositories = [for name, pools in local.fitting_pools : "repositories.${name}" if length(pools) == 0]

  bindings_to_unknown_repositories = [
    for index, binding in var.role_bindings : "role_bindings[${index}]" if !contains(keys(var.repositories), binding.repository)
  ]

  bindings_to_closed_pools = [
    for index, binding in var.role_bindings : "role_bindings[${index}]"
    if binding.pool != null && !can(local.open_pools[binding.repository][binding.pool].max)
  ]

  bindings_to_reused_runners = [
    for index, binding in var.role_bindings : "role_bindings[${index}]"
    if try(var.pools[binding.pool].reuse, var.pools[local.fitting_pools[binding.repository][0]].reuse, false) && anytrue([
      for holder in concat([binding], values(binding.profiles)) : holder.plan_role != null || holder.apply_role != null
    ])
  ]
}
