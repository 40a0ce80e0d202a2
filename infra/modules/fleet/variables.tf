# How the fleet is deployed; config-variables.tf has what it runs. In both, an optional ARN comes in
# an object, as in `kms_key = { arn = aws_kms_key.this.arn }`, so that a plan can tell that there is
# one before it knows its value. rules.tf has the formats, and the rules that span several inputs.

variable "prefix" {
  description = "Names the fleet and starts the name of every resource. It must be unique in the account, across regions."
  type        = string
  default     = "tfleet"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,22}[a-z0-9]$", var.prefix))
    error_message = "prefix must be 3 to 24 lower-case letters, digits or hyphens, starting with a letter and not ending with a hyphen."
  }
}

variable "tags" {
  description = "AWS tags for every resource. The README gives the order in which tags override each other."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition = alltrue([
      for key, value in var.tags : can(regex(local.formats.tag_key, key)) && can(regex(local.formats.tag_value, value)) && !startswith(lower(key), "aws:")
    ])
    error_message = "tags may hold only letters, digits, spaces and _.:/=+-@, with keys of 1 to 128 characters that do not start with aws: and values of up to 256."
  }
}

variable "artifacts" {
  description = "`dir` is the directory that `make dist` fills."
  type        = object({ dir = string })
  nullable    = false

  validation {
    condition     = alltrue([for file in local.artifact_files : fileexists("${var.artifacts.dir}/${file}")])
    error_message = "artifacts.dir lacks ${join(", ", [for file in local.artifact_files : file if !fileexists("${var.artifacts.dir}/${file}")])}. Run `make dist` on a machine of the functions' architecture."
  }
}

variable "api" {
  description = "`public_url` is where runners and users reach the API, if you put something in front of its function URL."
  type        = object({ public_url = optional(string) })
  default     = {}
  nullable    = false

  validation {
    condition     = var.api.public_url == null || can(regex(local.formats.http_url, var.api.public_url))
    error_message = "api.public_url must be an HTTP(S) URL, with no credential or query."
  }
}

variable "lambda" {
  description = "Settings for every function."
  type = object({
    architecture         = optional(string, "x86_64")
    memory               = optional(map(number), {})           # MiB by function, as in { api = 2048 }.
    reserved_concurrency = optional(map(number), {})           # By function. A new account can reserve none.
    kms_key              = optional(object({ arn = string }))  # For their environment variables.
    s3_bucket            = optional(object({ name = string })) # A bucket of yours to deploy the zips through.
    tags                 = optional(map(string), {})

    # The subnets need a route to AWS's APIs.
    vpc = optional(object({ subnet_ids = list(string), security_group_ids = list(string) }))
  })
  default  = {}
  nullable = false

  validation {
    condition     = contains(["x86_64", "arm64"], var.lambda.architecture)
    error_message = "lambda.architecture must be x86_64 or arm64."
  }

  validation {
    condition     = length(setsubtract(concat(keys(var.lambda.memory), keys(var.lambda.reserved_concurrency)), local.functions)) == 0
    error_message = "The keys of lambda.memory and lambda.reserved_concurrency must be among ${join(", ", local.functions)}."
  }

  validation {
    condition     = alltrue([for size in var.lambda.memory : size >= 128 && size <= 10240 && size % 1 == 0])
    error_message = "lambda.memory must be whole numbers of MiB from 128 to 10240."
  }

  validation {
    condition     = alltrue([for number in var.lambda.reserved_concurrency : number >= 2 && number % 1 == 0])
    error_message = "lambda.reserved_concurrency must be whole numbers of at least 2."
  }

  validation {
    condition     = alltrue([for vpc in var.lambda.vpc[*] : length(vpc.subnet_ids) > 0 && length(vpc.security_group_ids) > 0])
    error_message = "lambda.vpc needs at least one subnet and one security group."
  }

  validation {
    condition     = alltrue([for bucket in var.lambda.s3_bucket[*] : can(regex("^[a-z0-9][a-z0-9.-]{2,62}$", bucket.name))])
    error_message = "lambda.s3_bucket.name must be a bucket's name."
  }

  validation {
    condition     = alltrue([for key in var.lambda.kms_key[*] : can(regex(local.formats.kms_key, key.arn))])
    error_message = "lambda.kms_key.arn must be the ARN of a KMS key, not of an alias."
  }
}

variable "iam" {
  description = "Settings for every role and policy that the module makes."
  type = object({
    permissions_boundary  = optional(object({ arn = string }))
    path                  = optional(string, "/")
    instance_profile_path = optional(string) # By default `path`.
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for path in [var.iam.path, var.iam.instance_profile_path] : can(regex("^/([\\w+=,.@-]+/)*$", path)) if path != null])
    error_message = "iam.path and iam.instance_profile_path must start and end with a slash, as /tfleet/ does."
  }

  validation {
    condition     = alltrue([for policy in var.iam.permissions_boundary[*] : can(regex(local.formats.policy, policy.arn))])
    error_message = "iam.permissions_boundary.arn must be the ARN of an IAM policy."
  }
}

variable "storage" {
  description = "The table and the bucket, which hold your Terraform states."
  type = object({
    kms_key       = optional(object({ arn = string })) # Also for the queues.
    allow_destroy = optional(bool, false)              # Apply this first, and a destroy deletes every state.
    tags          = optional(map(string), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for key in var.storage.kms_key[*] : can(regex(local.formats.kms_key, key.arn))])
    error_message = "storage.kms_key.arn must be the ARN of a KMS key, not of an alias."
  }
}

variable "admins" {
  description = "The IAM roles and users that may read and write the fleet's secrets, states and logs in the bucket; `*` matches any text. By default, whoever first applied this module."
  type        = list(string)
  default     = null

  validation {
    condition     = alltrue([for arn in coalesce(var.admins, []) : can(regex("^arn:[a-z-]+:iam::\\d{12}:(role|user)/.+$", arn))])
    error_message = "admins must be the ARNs of IAM roles or users, with their paths, and not of sessions."
  }
}

variable "ssm" {
  description = "Only for upgrading a fleet that kept its secrets in SSM: where they are. They are moved to the bucket."
  type = object({
    path    = optional(string) # /tfleet/PREFIX by default.
    kms_key = optional(object({ arn = string }))
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.ssm.path == null || (can(regex("^(/[\\w.-]+){1,14}$", var.ssm.path)) && !can(regex("^/(?i:aws|ssm)", var.ssm.path)))
    error_message = "ssm.path must look like /tfleet/prod: a slash first and none last, and not starting with /aws or /ssm."
  }

  validation {
    condition     = alltrue([for key in var.ssm.kms_key[*] : can(regex(local.formats.kms_key, key.arn))])
    error_message = "ssm.kms_key.arn must be the ARN of a KMS key, not of an alias."
  }
}

variable "runner" {
  description = "Settings for the runners of every provider."
  type = object({
    role = optional(object({ arn = string })) # In place of the module's. Every job can use it.
    tags = optional(map(string), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for role in var.runner.role[*] : can(regex(local.formats.role, role.arn))])
    error_message = "runner.role.arn must be the ARN of an IAM role."
  }
}

variable "compute_provider" {
  description = "Settings for all the pools of one provider."
  type = object({
    ec2 = optional(object({
      attach_runner_role = optional(bool, false)              # Instances have no role without it.
      kms_key            = optional(object({ arn = string })) # For their volumes.
      tags               = optional(map(string), {})
      identity_key       = optional(string) # For a region whose key the module lacks; the plan says so.

      # Lets the first spot launch create the account's service-linked role, if it is missing.
      create_spot_service_linked_role = optional(bool, true)
    }), {})

    microvm = optional(object({
      logs = optional(bool, false) # Keeps the agent's own log. That needs the runner role, which any job can then take.
      tags = optional(map(string), {})

      # Without a version, the images follow the newest. AWS expires one 90 days after the next.
      base_image = optional(object({
        name    = optional(string, "al2023-1")
        version = optional(string)
      }), {})
    }), {})
  })
  default  = {}
  nullable = false
}

variable "observability" {
  description = "Logs, metrics and alarms."
  type = object({
    logs = optional(object({
      level             = optional(string, "info")
      retention_in_days = optional(number, 30)
      kms_key           = optional(object({ arn = string })) # Its policy must admit CloudWatch Logs.
      class             = optional(string, "STANDARD")
      tags              = optional(map(string), {})
    }), {})

    # Off by default, because CloudWatch charges for each metric by the month.
    metrics = optional(object({
      enabled   = optional(bool, false)
      namespace = optional(string, "tfleet")
    }), {})

    alarms = optional(object({
      enabled           = optional(bool)             # By default, if there are actions.
      actions           = optional(list(string), []) # ARNs to notify, such as an SNS topic's.
      queue_age_seconds = optional(number, 900)
    }), {})
  })
  default  = {}
  nullable = false

  validation {
    condition     = contains(["error", "warn", "info", "debug", "trace"], var.observability.logs.level)
    error_message = "observability.logs.level must be error, warn, info, debug or trace."
  }

  validation {
    condition     = contains(local.log_retentions, var.observability.logs.retention_in_days)
    error_message = "observability.logs.retention_in_days must be one of ${join(", ", local.log_retentions)}, where 0 is for ever."
  }

  validation {
    condition     = contains(["STANDARD", "INFREQUENT_ACCESS"], var.observability.logs.class)
    error_message = "observability.logs.class must be STANDARD or INFREQUENT_ACCESS."
  }

  validation {
    condition     = alltrue([for key in var.observability.logs.kms_key[*] : can(regex(local.formats.kms_key, key.arn))])
    error_message = "observability.logs.kms_key.arn must be the ARN of a KMS key, not of an alias."
  }

  validation {
    condition     = !var.observability.metrics.enabled || var.observability.logs.class == "STANDARD"
    error_message = "observability.metrics needs observability.logs.class to be STANDARD: CloudWatch reads embedded metrics from no other."
  }

  validation {
    condition     = can(regex("^[\\w./#:-]{1,255}$", var.observability.metrics.namespace)) && !startswith(var.observability.metrics.namespace, "AWS/")
    error_message = "observability.metrics.namespace must be 1 to 255 letters, digits or _./#:- characters, and not start with AWS/."
  }

  validation {
    condition     = length(var.observability.alarms.actions) <= 5 && alltrue([for action in var.observability.alarms.actions : startswith(action, "arn:")])
    error_message = "observability.alarms.actions must be up to five ARNs."
  }

  validation {
    condition     = var.observability.alarms.queue_age_seconds >= 60 && var.observability.alarms.queue_age_seconds <= 2400
    error_message = "observability.alarms.queue_age_seconds must be from 60 to 2400. An older message is a dead letter."
  }
}
