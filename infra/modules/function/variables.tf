variable "name" {
  description = "The function's name without the prefix, which is also the name of its zip."
  type        = string
}

variable "description" {
  description = "What the function does, for the console."
  type        = string
}

variable "timeout" {
  description = "Seconds that one invocation may take."
  type        = number
}

variable "memory" {
  description = "MiB, unless `fleet.lambda.memory` names this function."
  type        = number
  default     = 256
}

variable "environment" {
  description = "The function's environment variables."
  type        = map(string)
}

variable "access" {
  description = "What the function may do in the fleet, beyond writing its log, reading the config and using the table."
  type = object({
    tokens  = optional(bool, false)      # Reach the table's items that hold API tokens.
    backups = optional(bool, false)      # Read the whole table.
    queue   = optional(bool, false)      # Send to the job queue.
    wake    = optional(list(string), []) # Invoke these functions.

    # By the first part of the key, as in "states".
    blobs = optional(object({
      get    = optional(list(string), [])
      put    = optional(list(string), [])
      delete = optional(list(string), [])
      list   = optional(list(string), []) # Or "*", for the whole bucket.
    }), {})

    # By name below `secrets/` in the bucket; a name may end in `*`.
    secrets = optional(object({
      read  = optional(list(string), [])
      write = optional(list(string), [])
    }), {})
  })
  default = {}
}

variable "policies" {
  description = "More inline policies for its role, as JSON by name."
  type        = map(string)
  default     = {}
}

variable "events" {
  description = "The EventBridge rules that invoke it, by name. Each has a `schedule` or a `pattern`."
  type        = map(object({ schedule = optional(string), pattern = optional(string) }))
  default     = {}
}

variable "public" {
  description = "Gives it a URL that anyone can call. The function must check its callers itself."
  type        = bool
  default     = false
}

variable "fleet" {
  description = "What all the functions of a fleet share: runner-stack's `function_context` output."
  type = object({
    prefix    = string
    tags      = map(string)
    artifacts = object({ dir = string })
    iam       = object({ path = string, permissions_boundary = optional(object({ arn = string })) })
    queue     = object({ arn = string })

    storage = object({
      table      = object({ arn = string })
      bucket     = object({ arn = string })
      config_key = string
      kms_key    = optional(object({ arn = string }))
    })

    lambda = object({
      architecture         = string
      memory               = map(number)
      reserved_concurrency = map(number)
      tags                 = map(string)
      kms_key              = optional(object({ arn = string }))
      s3_bucket            = optional(object({ name = string }))
      vpc                  = optional(object({ subnet_ids = list(string), security_group_ids = list(string) }))
    })

    logs = object({
      retention_in_days = number
      class             = string
      tags              = map(string)
      kms_key           = optional(object({ arn = string }))
    })
  })
}
