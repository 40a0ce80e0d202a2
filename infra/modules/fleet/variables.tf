# An optional ARN comes in an object, as in `kms_key = { arn = aws_kms_key.this.arn }`, so that a
# plan can tell that there is one before it knows its value. A duration is a whole number and one
# of s, m, h and d.

variable "prefix" {
  description = "Names the fleet and starts the name of every resource. It must be unique in the account, across regions."
  type        = string
  default     = "tfleet"
  nullable    = false
}

variable "tags" {
  description = "AWS tags for every resource. The README gives the order in which tags override each other."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "artifacts" {
  description = "`dir` is the directory that `make dist` fills."
  type        = object({ dir = string })
  nullable    = false
}

# What the fleet runs. These become tfleet.toml's keys, which docs/configuration.md describes.

variable "pools" {
  description = "The pools, by name. A job takes the first that fits, in the order of their names."
  type = map(object({
    tags         = optional(map(string), {}) # Route jobs; they are not AWS tags.
    default      = optional(bool, false)     # Takes untagged jobs although it has tags.
    reserved     = optional(bool, false)     # Takes only the jobs that a role binding sends.
    teams        = optional(list(string), [])
    max          = optional(number, 4)
    warm         = optional(number, 0)
    reuse        = optional(bool, false)
    idle_timeout = optional(string, "60s")
    boot_timeout = optional(string, "5m")
    job_timeout  = optional(string)          # In place of jobs.timeout.
    max_life     = optional(string)          # By default an hour more than the longest job needs.
    env          = optional(map(string), {}) # Not for secrets: it is in the Terraform state.
    pass_env     = optional(list(string), [])

    # Exactly one of the two.
    compute_provider = object({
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
}

variable "repositories" {
  description = "The repositories whose webhooks the fleet takes, by name."
  type = map(object({
    url            = string
    team           = optional(string, "default")
    tags           = optional(map(string), {}) # Choose the pool of its jobs.
    apply_refs     = optional(list(string), [])
    webhook_secret = optional(string) # A parameter's name below ssm.path; webhook-NAME by default.
  }))
  default  = {}
  nullable = false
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
}

variable "jobs" {
  description = "Time limits for all jobs."
  type = object({
    timeout       = optional(string, "6h")
    queue_timeout = optional(string, "24h")
    cancel_grace  = optional(string, "3m")
    lease         = optional(string, "60s")
    retention     = optional(string, "30d")
  })
  default  = {}
  nullable = false
}

variable "engines" {
  description = "Where runners download Terraform and OpenTofu, in place of the makers' sites."
  type = object({
    terraform_mirror = optional(string)
    tofu_mirror      = optional(string)
  })
  default  = {}
  nullable = false
}

# How the fleet is deployed.

variable "api" {
  description = "`public_url` is where runners and users reach the API, if you put something in front of its function URL."
  type        = object({ public_url = optional(string) })
  default     = {}
  nullable    = false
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
}

variable "ssm" {
  description = "Where the fleet keeps the secrets that it makes. Terraform never reads them."
  type = object({
    path    = optional(string) # /tfleet/PREFIX by default. The fleet deletes unused parameters below it.
    kms_key = optional(object({ arn = string }))
  })
  default  = {}
  nullable = false
}

variable "runner" {
  description = "Settings for the runners of every provider."
  type = object({
    role = optional(object({ arn = string })) # In place of the module's. Every job can use it.
    tags = optional(map(string), {})
  })
  default  = {}
  nullable = false
}

variable "compute_provider" {
  description = "Settings for all the pools of one provider."
  type = object({
    ec2 = optional(object({
      attach_runner_role = optional(bool, false)              # Instances have no role without it.
      kms_key            = optional(object({ arn = string })) # For their volumes.
      tags               = optional(map(string), {})

      # Lets the first spot launch create the account's service-linked role, if it is missing.
      create_spot_service_linked_role = optional(bool, true)
    }), {})

    microvm = optional(object({
      logs = optional(bool, true) # Gives MicroVMs the runner role, to write the agent's own log.
      tags = optional(map(string), {})

      # `aws lambda-microvms list-managed-microvm-image-versions` shows the versions.
      base_image = optional(object({
        name    = optional(string, "al2023-1")
        version = optional(string, "1")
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
      enabled           = optional(bool, true)
      actions           = optional(list(string), []) # ARNs to notify, such as an SNS topic's.
      queue_age_seconds = optional(number, 900)
    }), {})
  })
  default  = {}
  nullable = false
}
