# What an account has before the fleet comes. The emulators only keep records of it.

resource "aws_vpc" "runners" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "runners" {
  for_each = { a = 0, b = 1 }

  vpc_id            = aws_vpc.runners.id
  availability_zone = "${local.region}${each.key}"
  cidr_block        = cidrsubnet(aws_vpc.runners.cidr_block, 8, each.value)
}

# MiniStack lacks the public parameter that names Amazon Linux.
resource "aws_ssm_parameter" "ami" {
  name           = "/images/runner"
  type           = "String"
  data_type      = "aws:ec2:image"
  insecure_value = "ami-0123456789abcdef0"
}
