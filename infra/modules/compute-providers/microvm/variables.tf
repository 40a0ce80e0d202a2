# The fleet module describes these settings and holds their defaults. The messages below name
# them as its caller writes them.

variable "prefix" {
  description = "The fleet's name, which starts the name of every resource."
  type        = string
}

variable "tags" {
  description = "AWS tags for every resource. A MicroVM itself takes none."
  type        = map(string)
}

variable "artifacts" {
  description = "`dir` is the directory that `make dist` fills."
  type        = object({ dir = string })
}

variable "storage" {
  description = "The bucket that the image build reads its source from, and that bucket's key."
  type = object({
    bucket  = object({ arn = string, name = string })
    kms_key = optional(object({ arn = string }))
  })
}

variable "iam" {
  description = "Settings for the build role."
  type        = object({ path = string, permissions_boundary = optional(object({ arn = string })) })
}

variable "runner" {
  description = "The runner role, which MicroVMs get only with `settings.logs`."
  type        = object({ role = object({ arn = string }) })
}

variable "housekeeping" {
  description = "The function that tells the newest version of the base image."
  type        = object({ name = string })
}

variable "observability" {
  description = "Settings for the log groups."
  type = object({
    logs = object({
      retention_in_days = number
      class             = string
      tags              = map(string)
      kms_key           = optional(object({ arn = string }))
    })
  })
}

variable "settings" {
  description = "The fleet's `compute_provider.microvm`."
  type = object({
    logs       = bool
    tags       = map(string)
    base_image = object({ name = string, version = optional(string) })
  })

  validation {
    condition     = can(regex("^[\\w-]+$", var.settings.base_image.name)) && var.settings.base_image.version != ""
    error_message = "compute_provider.microvm.base_image needs a name such as al2023-1, not an ARN, and a version that is not empty."
  }
}

variable "pools" {
  description = "Each MicroVM pool's `compute_provider.microvm`, by the pool's name."
  type = map(object({
    memory           = number
    other_sizes      = optional(list(number), []) # The pool's `shapes.memory_mib.allowed`.
    image            = optional(object({ arn = string, version = optional(string) }))
    egress_connector = optional(object({ arn = string }))
  }))

  validation {
    condition     = alltrue([for pool in var.pools : contains([512, 1024, 2048, 4096, 8192], pool.memory)])
    error_message = "pools.*.compute_provider.microvm.memory must be 512, 1024, 2048, 4096 or 8192."
  }

  validation {
    condition     = alltrue([for pool in var.pools : pool.image == null && length(setsubtract(pool.other_sizes, [512, 1024, 2048, 4096, 8192])) == 0 if length(pool.other_sizes) > 0])
    error_message = "A MicroVM pool's shapes.memory_mib.allowed may list 512, 1024, 2048, 4096 and 8192, and only if the module builds its image."
  }

  validation {
    condition = alltrue([
      for image in flatten([for pool in var.pools : pool.image[*]]) :
      can(regex("^arn:[a-z-]+:lambda:[a-z0-9-]+:\\d{12}:microvm-image[:/][\\w-]+$", image.arn))
    ])
    error_message = "pools.*.compute_provider.microvm.image.arn must be the ARN of a MicroVM image, without a version."
  }

  validation {
    condition = alltrue([
      for connector in flatten([for pool in var.pools : pool.egress_connector[*]]) :
      can(regex("^arn:[a-z-]+:lambda:[a-z0-9-]+:(\\d{12}|aws):network-connector[:/].+$", connector.arn))
    ])
    error_message = "pools.*.compute_provider.microvm.egress_connector.arn must be the ARN of a Lambda network connector."
  }
}
