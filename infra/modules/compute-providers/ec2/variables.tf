# The fleet module describes these settings and holds their defaults. The messages below name
# them as its caller writes them.

variable "prefix" {
  description = "The fleet's name, which starts the name of every resource."
  type        = string
}

variable "tags" {
  description = "AWS tags for every resource, the instances included."
  type        = map(string)
}

variable "artifacts" {
  description = "`dir` is the directory that `make dist` fills."
  type        = object({ dir = string })
}

variable "storage" {
  description = "`bucket` is where the API looks for the agent."
  type        = object({ bucket = object({ name = string }) })
}

variable "iam" {
  description = "The path of the instance profile."
  type        = object({ instance_profile_path = string })
}

variable "runner" {
  description = "The runner role, which instances get only with `settings.attach_runner_role`."
  type        = object({ role = object({ arn = string, name = string }) })
}

variable "settings" {
  description = "The fleet's `compute_provider.ec2`."
  type = object({
    attach_runner_role              = bool
    create_spot_service_linked_role = bool
    tags                            = map(string)
    kms_key                         = optional(object({ arn = string }))
    identity_key                    = optional(string)
  })

  validation {
    condition     = alltrue([for key in var.settings.kms_key[*] : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/.+$", key.arn))])
    error_message = "compute_provider.ec2.kms_key.arn must be the ARN of a KMS key, not of an alias."
  }
}

variable "pools" {
  description = "Each EC2 pool's `compute_provider.ec2`, by the pool's name."
  type = map(object({
    vpc_id             = string
    subnet_ids         = list(string)
    public_ip          = bool
    egress_cidr_blocks = list(string)
    security_group_ids = list(string)
    architecture       = string
    instance_types     = optional(list(string))
    spot               = string
    setup_script       = optional(string)
    tags               = map(string)
    ami                = object({ ssm_parameter = optional(object({ arn = string })) })
    volume             = object({ size = number, device_name = string })
  }))

  validation {
    condition     = length(var.pools) <= 30
    error_message = "pools may have at most 30 on EC2: scale-up's policy names each one's security group, and IAM limits its size."
  }

  validation {
    condition     = alltrue([for pool in var.pools : can(regex("^vpc-[0-9a-z]+$", pool.vpc_id))])
    error_message = "pools.*.compute_provider.ec2.vpc_id must be a VPC's id."
  }

  validation {
    condition     = alltrue([for pool in var.pools : can(regex("^(subnet-[0-9a-z]+ )+$", "${join(" ", pool.subnet_ids)} "))])
    error_message = "pools.*.compute_provider.ec2.subnet_ids must list at least one subnet, by id."
  }

  validation {
    condition     = alltrue([for pool in var.pools : can(regex("^(sg-[0-9a-z]+ ?)*$", join(" ", pool.security_group_ids)))])
    error_message = "pools.*.compute_provider.ec2.security_group_ids must list security groups by id."
  }

  validation {
    condition = alltrue([
      for pool in var.pools : length(pool.egress_cidr_blocks) > 0 && can([for block in pool.egress_cidr_blocks : cidrhost(block, 0)])
    ])
    error_message = "pools.*.compute_provider.ec2.egress_cidr_blocks must list at least one CIDR block: a runner has to reach the API."
  }

  validation {
    condition     = alltrue([for pool in var.pools : contains(["x86_64", "arm64"], pool.architecture)])
    error_message = "pools.*.compute_provider.ec2.architecture must be x86_64 or arm64."
  }

  validation {
    condition = alltrue([
      for pool in var.pools : can(regex("^([a-z0-9-]+\\.[a-z0-9-]+ )+$", "${join(" ", pool.instance_types)} ")) if pool.instance_types != null
    ])
    error_message = "pools.*.compute_provider.ec2.instance_types must list at least one type, such as m6i.large."
  }

  # Graviton's families are a1 and those with a `g` right after the generation.
  validation {
    condition = alltrue(flatten([
      for pool in var.pools : [
        for type in pool.instance_types : can(regex("^(a1\\.|[a-z]+\\d+g)", type)) == (pool.architecture == "arm64")
      ] if pool.instance_types != null
    ]))
    error_message = "pools.*.compute_provider.ec2.instance_types must all be of the pool's architecture."
  }

  validation {
    condition = alltrue([
      for pool in var.pools : length(pool.instance_types) * length(pool.subnet_ids) <= 300 if pool.instance_types != null
    ])
    error_message = "pools.*.compute_provider.ec2: instance_types times subnet_ids must be at most 300, EC2's limit for one request."
  }

  validation {
    condition     = alltrue([for pool in var.pools : contains(["plans", "always", "never"], pool.spot)])
    error_message = "pools.*.compute_provider.ec2.spot must be plans, always or never."
  }

  # `length` counts characters. Base64 without its padding gives the bytes.
  validation {
    condition = alltrue([
      for pool in var.pools : floor(length(trimsuffix(trimsuffix(base64encode(pool.setup_script), "="), "=")) * 3 / 4) <= 8192
      if pool.setup_script != null
    ])
    error_message = "pools.*.compute_provider.ec2.setup_script must be at most 8192 bytes. Let it download the rest."
  }

  validation {
    condition = alltrue([
      for parameter in flatten([for pool in var.pools : pool.ami.ssm_parameter[*]]) :
      can(regex("^arn:[a-z-]+:ssm:[a-z0-9-]+:(\\d{12})?:parameter/.+$", parameter.arn))
    ])
    error_message = "pools.*.compute_provider.ec2.ami.ssm_parameter.arn must be the ARN of an SSM parameter."
  }

  validation {
    condition     = alltrue([for pool in var.pools : pool.volume.size >= 8 && pool.volume.size <= 16384 && pool.volume.size % 1 == 0])
    error_message = "pools.*.compute_provider.ec2.volume.size must be a whole number of GiB from 8 to 16384."
  }
}
