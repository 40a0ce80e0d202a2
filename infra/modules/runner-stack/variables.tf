# The fleet module holds the defaults of the inputs that it shares with this one, and checks them.

variable "prefix" {
  description = "The fleet's name, which starts the name of every resource."
  type        = string
}

variable "tags" {
  description = "AWS tags for every resource."
  type        = map(string)
}

variable "artifacts" {
  description = "`dir` is the directory that `make dist` fills."
  type        = object({ dir = string })
}

variable "api" {
  description = "`url` is where new runners call in, and where links in comments lead."
  type        = object({ url = string })
}

variable "config" {
  description = "`version` is the version of the config object that the functions read."
  type        = object({ version = string })
}

variable "forges" {
  description = "`secrets` names the parameters that hold forges' credentials. The reporter may read them."
  type        = object({ secrets = optional(list(string), []) })
  default     = {}
}

variable "notifications" {
  description = "`enabled` lets the reporter read the parameters whose names start with `notify-`."
  type        = object({ enabled = optional(bool, false) })
  default     = {}
}

variable "pool" {
  description = "`enabled` deploys the pool function, which keeps warm runners."
  type        = object({ enabled = bool })
}

variable "compute_providers" {
  description = "Each compute provider's `fragments` output, by the provider's name."
  type = map(object({
    environment   = map(string)      # For scale-up, pool, scale-down and housekeeping.
    launch_policy = string           # JSON, for scale-up and pool.
    reap_policy   = string           # JSON, for scale-down.
    event_pattern = optional(string) # Events that wake scale-down.

    # JSON, for housekeeping. A plan must know whether there is one before it knows its text.
    maintains       = optional(bool, false)
    maintain_policy = optional(string)
  }))
}

variable "runner" {
  description = "The runner role: an external `role`, or what the module's own must allow."
  type = object({
    role = optional(object({ arn = string }))
    tags = map(string)

    # Each compute provider's `runner_needs` output. Writing logs is all that one can ask for.
    needs = list(object({ service = string, log_group_arns = list(string) }))
  })
}

variable "storage" {
  description = "The fleet's table and bucket. The key encrypts the queues too."
  type = object({
    table      = object({ arn = string, name = string })
    bucket     = object({ arn = string, name = string })
    config_key = string
    kms_key    = optional(object({ arn = string }))
  })
}

variable "ssm" {
  description = "Where a fleet of format 1 kept its secrets."
  type        = object({ path = string, kms_key = optional(object({ arn = string })) })
}

variable "iam" {
  description = "Settings for every role."
  type        = object({ path = string, permissions_boundary = optional(object({ arn = string })) })
}

variable "lambda" {
  description = "Settings for every function."
  type = object({
    architecture         = string
    memory               = map(number)
    reserved_concurrency = map(number)
    tags                 = map(string)
    kms_key              = optional(object({ arn = string }))
    s3_bucket            = optional(object({ name = string }))
    vpc                  = optional(object({ subnet_ids = list(string), security_group_ids = list(string) }))
  })
}

variable "observability" {
  description = "Logs, metrics and alarms."
  type = object({
    logs = object({
      level             = string
      retention_in_days = number
      class             = string
      tags              = map(string)
      kms_key           = optional(object({ arn = string }))
    })
    metrics = object({ enabled = bool, namespace = string })
    alarms  = object({ enabled = bool, actions = list(string), queue_age_seconds = number })
  })
}
