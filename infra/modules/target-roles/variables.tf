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
  description = "AWS tags for both roles."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "trust" {
  description = "Who may assume the roles. The options must equal those of the fleet's role binding."
  type = object({
    api_role        = object({ arn = string }) # The fleet's `api_role` output.
    external_id     = optional(string)
    source_identity = optional(bool, false)
    session_tags    = optional(bool, false)

    # Admits only the jobs of these repositories. It needs `session_tags`.
    repositories = optional(list(string), [])
  })
  nullable = false

  validation {
    condition     = can(regex("^arn:[a-z-]+:iam::\\d{12}:role/[\\w+=,.@/-]+$", var.trust.api_role.arn))
    error_message = "trust.api_role.arn must be the ARN of an IAM role, without wildcards."
  }

  validation {
    condition     = alltrue([for id in var.trust.external_id[*] : can(regex("^[\\w+=,.@:/-]{2,}$", id)) && length(id) <= 1224])
    error_message = "trust.external_id must be 2 to 1224 letters, digits or _+=,.@:/- characters."
  }

  validation {
    condition     = length(var.trust.repositories) == 0 || var.trust.session_tags
    error_message = "trust.repositories needs trust.session_tags, because a tag names the job's repository."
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
    condition     = alltrue([for name, json in var.plan.policies : can(jsondecode(json).Statement) && name != "state-backend"])
    error_message = "plan.policies must be IAM policies in JSON, and none may be named state-backend."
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
    condition     = alltrue([for name, json in var.apply.policies : can(jsondecode(json).Statement) && name != "state-backend"])
    error_message = "apply.policies must be IAM policies in JSON, and none may be named state-backend."
  }
}

variable "state_backend" {
  description = "The S3 backend of roots that keep their own state. The plan role may read it, and the apply role may also write and lock it."
  type = object({
    bucket     = object({ arn = string })
    keys       = optional(list(string), ["*"]) # The states' keys; `*` matches anything.
    lock_table = optional(object({ arn = string }))
    kms_key    = optional(object({ arn = string }))
  })
  default = null

  validation {
    condition     = alltrue([for backend in var.state_backend[*] : can(regex("^arn:[a-z-]+:s3:::[a-z0-9.-]+$", backend.bucket.arn))])
    error_message = "state_backend.bucket.arn must be the ARN of a bucket."
  }

  validation {
    condition     = alltrue([for backend in var.state_backend[*] : length(backend.keys) > 0 && can([for key in backend.keys : regex("^[^/]", key)])])
    error_message = "state_backend.keys must list at least one key, and none may start with a slash."
  }

  validation {
    condition     = alltrue([for table in try(var.state_backend.lock_table[*], []) : can(regex("^arn:[a-z-]+:dynamodb:.+:table/[\\w.-]+$", table.arn))])
    error_message = "state_backend.lock_table.arn must be the ARN of a DynamoDB table."
  }

  validation {
    condition     = alltrue([for key in try(var.state_backend.kms_key[*], []) : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/.+$", key.arn))])
    error_message = "state_backend.kms_key.arn must be the ARN of a KMS key, not of an alias."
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
