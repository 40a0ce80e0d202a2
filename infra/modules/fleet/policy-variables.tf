# What a change must pass before it is applied, and the tokens that jobs get. Like config-variables.tf,
# these become tfleet.toml's keys.

variable "approvals" {
  description = "Rules for who must approve a plan before it is applied, and who may apply it."
  type = list(object({
    name         = string
    count        = optional(number, 1)
    group        = optional(string)        # Who may approve.
    apply_group  = optional(string)        # Who may apply.
    changes      = optional(string, "any") # Or "destructive".
    teams        = optional(list(string), [])
    workspaces   = optional(list(string), [])
    repositories = optional(list(string), [])
    paths        = optional(list(string), [])
    tags         = optional(map(string), {})
  }))
  default  = []
  nullable = false

  validation {
    condition     = length(distinct(var.approvals[*].name)) == length(var.approvals) && alltrue([for rule in var.approvals : can(regex(local.formats.name, rule.name))])
    error_message = "approvals.*.name must be unique, and 1 to 100 letters, digits, `.`, `_` or `-`."
  }

  validation {
    condition     = alltrue([for rule in var.approvals : rule.count >= 0 && rule.count <= 10 && rule.count % 1 == 0])
    error_message = "approvals.*.count must be a whole number from 0 to 10."
  }

  validation {
    condition     = alltrue([for rule in var.approvals : contains(["any", "destructive"], rule.changes)])
    error_message = "approvals.*.changes must be any or destructive."
  }
}

variable "groups" {
  description = "The user names in each group, for `approvals` and `policies`."
  type        = map(list(string))
  default     = {}
  nullable    = false
}

variable "forge_accounts" {
  description = "The user name of each login, by git host, as in { \"github.com\" = { ann-gh = \"ann\" } }."
  type        = map(map(string))
  default     = {}
  nullable    = false
}

variable "policies" {
  description = "Sets of Rego policies that check plans. Not for secrets: their files are in the Terraform state."
  type = list(object({
    name           = string
    path           = string                             # The directory that holds the set's files.
    enforcement    = optional(string, "hard-mandatory") # Or "soft-mandatory", or "advisory".
    override_group = optional(string)
    teams          = optional(list(string), [])
    workspaces     = optional(list(string), [])
    repositories   = optional(list(string), [])
    paths          = optional(list(string), [])
    tags           = optional(map(string), {})
  }))
  default  = []
  nullable = false

  validation {
    condition     = length(distinct(var.policies[*].name)) == length(var.policies) && alltrue([for set in var.policies : can(regex(local.formats.name, set.name))])
    error_message = "policies.*.name must be unique, and 1 to 100 letters, digits, `.`, `_` or `-`."
  }

  # A misspelt path would otherwise give an empty set.
  validation {
    condition     = alltrue([for set in var.policies : try(length(fileset(set.path, "**/*.rego")) > 0, false)])
    error_message = "policies.*.path must be a directory with at least one .rego file below it."
  }

  validation {
    condition     = alltrue([for set in var.policies : contains(["advisory", "soft-mandatory", "hard-mandatory"], set.enforcement)])
    error_message = "policies.*.enforcement must be advisory, soft-mandatory or hard-mandatory."
  }
}

variable "identity" {
  description = "The tokens with which jobs sign in to clouds."
  type = object({
    issuer     = optional(string) # By default `public_url`, or else the API's function URL. It must not depend on this module's outputs.
    token_life = optional(string)
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.identity.issuer == null || can(regex(local.formats.http_url, var.identity.issuer))
    error_message = "identity.issuer must be an HTTP(S) URL, with no credential or query."
  }

  validation {
    condition     = var.identity.token_life == null || can(regex(local.formats.duration, var.identity.token_life))
    error_message = "identity.token_life must be a duration such as 15m or 1h."
  }
}
