variable "harness" {
  description = "Set by run.sh, in terraform.tfvars.json."
  type = object({
    prefix     = string
    dist       = string      # What `make dist` built.
    api_url    = string      # The shim's front door for the API.
    repository = string      # The git repository's path or URL.
    endpoints  = map(string) # The variables that aim an engine at the emulators.

    identity_key = string # What the shim signs its instances' documents with.
  })
  nullable = false
}

variable "warm" {
  description = "Whether the pool `warm` keeps one idle runner."
  type        = bool
  default     = false
  nullable    = false
}

variable "gitea_repository" {
  description = "The clone URL of a repository on a Gitea, which becomes the repository `pulls`."
  type        = string
  default     = null
}

variable "jobs" {
  description = "The fleet module's `jobs`, as in { lease = \"15s\" }."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "log_level" {
  description = "The functions' log level."
  type        = string
  default     = "info"
  nullable    = false
}
