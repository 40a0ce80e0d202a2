variable "dist" {
  description = "The directory that `make dist` fills."
  type        = string
  default     = "../../../dist"
}
