variable "name" {
  description = "The pool and its provider are named NAME, and the service accounts NAME-plan and NAME-apply."
  type        = string
  default     = "tfleet"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{2,22}[a-z0-9]$", var.name)) && !startswith(var.name, "gcp-")
    error_message = "name must be 4 to 24 lower-case letters, digits or hyphens. It must start with a letter, but not with gcp-, and not end with a hyphen."
  }
}

variable "project" {
  description = "The id of the project that holds the pool and the service accounts, and in which the roles are granted."
  type        = string
  nullable    = false
}

variable "trust" {
  description = "Whose tokens may use the service accounts. `tfleet identity subjects WORKSPACE` prints a workspace's values."
  type = object({
    issuer = string # The fleet's `identity_issuer` output.
    team   = string

    # By names of your choice. Only the id is compared, so a renamed workspace stays trusted.
    workspaces = map(object({ id = string }))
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
    condition     = length(var.trust.workspaces) > 0
    error_message = "trust.workspaces must have at least one workspace."
  }

  validation {
    condition     = alltrue([for workspace in var.trust.workspaces : can(regex("^[0-9a-f]{12}$", workspace.id))])
    error_message = "trust.workspaces.*.id must be the 12 hex digits that `tfleet identity subjects` prints, without wildcards."
  }
}

variable "jwks_json" {
  description = "The issuer's public keys, if Google cannot reach the issuer. It is the text of ISSUER/.well-known/jwks.json."
  type        = string
  default     = null

  validation {
    condition = var.jwks_json == null || try(
      length(jsondecode(var.jwks_json).keys) > 0 &&
      length(setsubtract(flatten([for key in jsondecode(var.jwks_json).keys : keys(key)]), ["kty", "alg", "use", "kid", "n", "e"])) == 0,
      false,
    )
    error_message = "jwks_json must be a set of public RSA keys in JSON, with only the fields kty, alg, use, kid, n and e."
  }
}

variable "plan" {
  description = "What the plan service account may do. Any branch can run code with it, so it should only read."
  type = object({
    roles = optional(map(string), {}) # On the project, by names of your choice.
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for role in var.plan.roles : can(regex("^((projects|organizations)/[^/]+/)?roles/[\\w.]+$", role))])
    error_message = "plan.roles must be roles such as roles/viewer or projects/PROJECT/roles/NAME."
  }
}

variable "apply" {
  description = "What the apply service account may do. It gets none of `plan`'s roles."
  type = object({
    roles = optional(map(string), {}) # On the project, by names of your choice.
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for role in var.apply.roles : can(regex("^((projects|organizations)/[^/]+/)?roles/[\\w.]+$", role))])
    error_message = "apply.roles must be roles such as roles/viewer or projects/PROJECT/roles/NAME."
  }
}
