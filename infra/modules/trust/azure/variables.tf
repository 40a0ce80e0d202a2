variable "name" {
  description = "The identities are named NAME-plan and NAME-apply."
  type        = string
  default     = "tfleet"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9][\\w-]{0,121}$", var.name))
    error_message = "name must be 1 to 122 letters, digits, `_` or `-`, starting with a letter or digit."
  }
}

variable "tags" {
  description = "Azure tags for both identities."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "resource_group" {
  description = "The resource group that holds the identities."
  type        = object({ name = string, location = string })
  nullable    = false
}

variable "trust" {
  description = "Whose tokens may use the identities. `tfleet identity subjects WORKSPACE` prints a workspace's values."
  type = object({
    issuer = string # The fleet's `identity_issuer` output.
    team   = string

    # By name.
    workspaces = map(object({
      id         = string
      repository = optional(string) # Only for a workspace that is bound to one.
      dir        = optional(string) # Its directory there; `.` by default.
    }))
  })
  nullable = false

  validation {
    condition     = can(regex("^https://[A-Za-z0-9.-]+(:[0-9]+)?(/[\\w.~-]+)*$", var.trust.issuer))
    error_message = "trust.issuer must be an https URL with no query or final slash."
  }

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", var.trust.team))
    error_message = "trust.team must be the name of one team, without wildcards."
  }

  validation {
    condition     = length(var.trust.workspaces) >= 1 && length(var.trust.workspaces) <= 20
    error_message = "trust.workspaces must have 1 to 20 workspaces, because an identity takes at most 20 federated credentials."
  }

  validation {
    condition     = alltrue([for name in keys(var.trust.workspaces) : can(regex("^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", name))])
    error_message = "The keys of trust.workspaces must be the names of workspaces, without wildcards."
  }

  validation {
    condition     = alltrue([for workspace in var.trust.workspaces : can(regex("^[0-9a-f]{12}$", workspace.id))])
    error_message = "trust.workspaces.*.id must be the 12 hex digits that `tfleet identity subjects` prints, without wildcards."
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
}

variable "plan" {
  description = "What the plan identity may do. Any branch can run code with it, so it should only read."
  type = object({
    # By names of your choice. `role` is a role's name, such as Reader.
    roles = optional(map(object({ role = string, scope = string })), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for grant in var.plan.roles : can(regex("^/(subscriptions|providers)/.+$", grant.scope))])
    error_message = "plan.roles.*.scope must be a resource id, such as /subscriptions/ID."
  }
}

variable "apply" {
  description = "What the apply identity may do. It gets none of `plan`'s roles."
  type = object({
    # By names of your choice. `role` is a role's name, such as Reader.
    roles = optional(map(object({ role = string, scope = string })), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for grant in var.apply.roles : can(regex("^/(subscriptions|providers)/.+$", grant.scope))])
    error_message = "apply.roles.*.scope must be a resource id, such as /subscriptions/ID."
  }
}
