variable "name" {
  description = "The roles are named NAME-plan and NAME-apply."
  type        = string
  default     = "tfleet"
  nullable    = false

  validation {
    condition     = can(regex("^[\\w+=,.@-]{1,58}$", var.name))
    error_message = "name must be 1 to 58 letters, digits or _+=,.@- characters."
  }
}

variable "tags" {
  description = "AWS tags for the roles and the OIDC provider."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "trust" {
  description = "Whose tokens may assume the roles. `tfleet identity subjects WORKSPACE` prints a workspace's values."
  type = object({
    issuer = string # The fleet's `identity_issuer` output.
    team   = string

    # By name.
    workspaces = optional(map(object({
      id         = string
      repository = optional(string) # Only for a workspace that is bound to one.
      dir        = optional(string) # Its directory there; `.` by default.
    })), {})

    # Directories by repository. Every workspace that is bound in or below one is trusted.
    repositories = optional(map(list(string)), {})
  })
  nullable = false

  validation {
    condition     = can(regex("^https://[A-Za-z0-9.-]+(/[\\w.~-]+)*$", var.trust.issuer))
    error_message = "trust.issuer must be an https URL with no port, query or final slash."
  }

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", var.trust.team))
    error_message = "trust.team must be the name of one team, without wildcards."
  }

  validation {
    condition     = length(var.trust.workspaces) + length(var.trust.repositories) > 0
    error_message = "trust needs workspaces or repositories."
  }

  validation {
    condition     = alltrue([for name in keys(var.trust.workspaces) : can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", name))])
    error_message = "The keys of trust.workspaces must be the names of workspaces, without wildcards."
  }

  validation {
    condition     = alltrue([for workspace in var.trust.workspaces : can(regex("^[0-9a-f]{12}$", workspace.id))])
    error_message = "trust.workspaces.*.id must be the 12 hex digits that `tfleet identity subjects` prints, without wildcards. To trust many workspaces, use trust.repositories."
  }

  validation {
    condition = alltrue([
      for workspace in var.trust.workspaces :
      workspace.repository == null ? workspace.dir == null : can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", workspace.repository))
    ])
    error_message = "trust.workspaces.*.repository must be the name of a repository, and `dir` needs it."
  }

  validation {
    condition = alltrue([
      for workspace in var.trust.workspaces : can(regex("^(\\.|\\.*[^./:*?$][^/:*?$]*(/\\.*[^./:*?$][^/:*?$]*)*)$", workspace.dir))
      if workspace.dir != null
    ])
    error_message = "trust.workspaces.*.dir must be `.` or a directory such as accounts/prod, with none of :*?$ in it."
  }

  validation {
    condition     = alltrue([for name in keys(var.trust.repositories) : can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", name))])
    error_message = "The keys of trust.repositories must be the names of repositories, without wildcards."
  }

  validation {
    condition = alltrue([
      for dirs in var.trust.repositories :
      length(dirs) > 0 && can([for dir in dirs : regex("^(\\.|\\.*[^./:*?$][^/:*?$]*(/\\.*[^./:*?$][^/:*?$]*)*)$", dir)])
    ])
    error_message = "trust.repositories must list directories such as accounts/prod, with none of :*?$ in them. `.` is the whole repository."
  }
}

variable "oidc_provider" {
  description = "The account's OIDC provider for this issuer, if there is one. Its audiences must include aws.workload.identity."
  type        = object({ arn = string })
  default     = null

  validation {
    condition     = alltrue([for provider in var.oidc_provider[*] : endswith(provider.arn, ":oidc-provider/${trimprefix(var.trust.issuer, "https://")}")])
    error_message = "oidc_provider.arn must be the ARN of the OIDC provider for trust.issuer."
  }
}

variable "plan" {
  description = "What the plan role may do. Any branch can run code with it, so it should only read."
  type = object({
    policy_arns = optional(map(string), {}) # Managed, by names of your choice.
    policies    = optional(map(string), {}) # Inline, as JSON by name.
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for arn in var.plan.policy_arns : can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+$", arn))])
    error_message = "plan.policy_arns must be the ARNs of IAM policies."
  }

  validation {
    condition     = alltrue([for json in var.plan.policies : can(jsondecode(json).Statement)])
    error_message = "plan.policies must be IAM policies in JSON."
  }
}

variable "apply" {
  description = "What the apply role may do. It gets none of `plan`'s policies."
  type = object({
    policy_arns = optional(map(string), {}) # Managed, by names of your choice.
    policies    = optional(map(string), {}) # Inline, as JSON by name.
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for arn in var.apply.policy_arns : can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+$", arn))])
    error_message = "apply.policy_arns must be the ARNs of IAM policies."
  }

  validation {
    condition     = alltrue([for json in var.apply.policies : can(jsondecode(json).Statement)])
    error_message = "apply.policies must be IAM policies in JSON."
  }
}

variable "iam" {
  description = "Settings for both roles."
  type = object({
    permissions_boundary = optional(object({ arn = string }))
    path                 = optional(string, "/")
  })
  default  = {}
  nullable = false

  validation {
    condition     = can(regex("^/([\\w+=,.@-]+/)*$", var.iam.path))
    error_message = "iam.path must start and end with a slash, as /tfleet/ does."
  }

  validation {
    condition     = alltrue([for policy in var.iam.permissions_boundary[*] : can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+$", policy.arn))])
    error_message = "iam.permissions_boundary.arn must be the ARN of an IAM policy."
  }
}
