terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

# The endpoints, the region and the credentials come from the environment.
provider "aws" {
  s3_use_path_style = true

  # An emulator's 500 is a call that it cannot serve, and the default would retry it for an hour.
  max_retries = 3
}
