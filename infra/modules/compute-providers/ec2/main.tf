data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}
data "aws_default_tags" "current" {}

locals {
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
  account   = data.aws_caller_identity.current.account_id

  # The keys of the RSA certificates in the EC2 guide. AWS keeps a key when it renews a certificate.
  identity_keys = jsondecode(file("${path.module}/identity-keys.json"))
  identity_key  = var.settings.identity_key != null ? var.settings.identity_key : lookup(local.identity_keys, local.region, "")

  own_tags = { "tfleet:fleet" = var.prefix }
  tags     = merge(var.tags, var.settings.tags, local.own_tags)

  # Terraform does not create the instances, so the provider's default tags are added here.
  pool_tags = {
    for name, pool in var.pools : name => merge(
      data.aws_default_tags.current.tags,
      { Name = "${var.prefix}-${name}" },
      var.tags,
      var.settings.tags,
      pool.tags,
      local.own_tags,
      { "tfleet:pool" = name },
    )
  }

  # Several, so that a launch rarely finds no capacity.
  default_instance_types = {
    x86_64 = ["m7i-flex.large", "m6a.large", "m6i.large", "m5.large"]
    arm64  = ["m7g.large", "m6g.large"]
  }

  amazon_linux = "arn:${local.partition}:ssm:${local.region}::parameter/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-6.1"

  ami_parameters = {
    for name, pool in var.pools :
    name => pool.ami.ssm_parameter == null ? "${local.amazon_linux}-${pool.architecture}" : pool.ami.ssm_parameter.arn
  }

  # A parameter goes by its name, unless another account shares it. The ARN does not show whether
  # the name starts with a slash; one in a hierarchy must.
  ami_references = {
    for name, arn in local.ami_parameters :
    name => contains(["", local.account], split(":", arn)[4]) ? coalesce(regex(":parameter(/.+/.+)$|:parameter/(.+)$", arn)...) : arn
  }

  agents = {
    for architecture in toset(values(var.pools)[*].architecture) :
    architecture => "${var.artifacts.dir}/${architecture}/tfleet-agent"
  }
  agent_hashes = { for architecture, path in local.agents : architecture => filesha256(path) }
}

resource "aws_s3_object" "agent" {
  for_each = local.agents

  bucket = var.storage.bucket.name
  key    = "agents/${local.agent_hashes[each.key]}"
  source = each.value

  # An object takes ten tags at most.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  # Machines boot with the old agent until the functions have the new config.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_security_group" "runner" {
  for_each = var.pools

  name_prefix = "${var.prefix}-${each.key}-"
  description = "tfleet runners: nothing may call in"
  vpc_id      = each.value.vpc_id
  tags        = local.pool_tags[each.key]

  # Spelled out, so that an apply removes a rule that someone added.
  ingress = []

  egress {
    description      = "The API, git, registries and whatever the jobs manage"
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = [for block in each.value.egress_cidr_blocks : block if !strcontains(block, ":")]
    ipv6_cidr_blocks = [for block in each.value.egress_cidr_blocks : block if strcontains(block, ":")]
  }

  # A group cannot be deleted while runners use it, so new runners must leave it first.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_iam_instance_profile" "runner" {
  count = var.settings.attach_runner_role ? 1 : 0

  name = "${var.prefix}-runner"
  path = var.iam.instance_profile_path
  role = var.runner.role.name
  tags = local.tags
}

# Each launch adds the instance type, the subnet, the user data and the tags.
resource "aws_launch_template" "runner" {
  for_each = var.pools

  name                   = "${var.prefix}-${each.key}"
  description            = "Runners of the tfleet pool ${each.key}"
  image_id               = "resolve:ssm:${local.ami_references[each.key]}"
  update_default_version = true
  tags                   = local.pool_tags[each.key]

  # A runner ends itself by powering off.
  instance_initiated_shutdown_behavior = "terminate"

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  network_interfaces {
    device_index                = 0
    associate_public_ip_address = each.value.public_ip
    delete_on_termination       = true
    security_groups             = concat([aws_security_group.runner[each.key].id], each.value.security_group_ids)
  }

  block_device_mappings {
    device_name = each.value.volume.device_name

    ebs {
      volume_type           = "gp3"
      volume_size           = each.value.volume.size
      encrypted             = true
      kms_key_id            = one(var.settings.kms_key[*].arn)
      delete_on_termination = true
    }
  }

  dynamic "iam_instance_profile" {
    for_each = aws_iam_instance_profile.runner

    content {
      arn = iam_instance_profile.value.arn
    }
  }

  lifecycle {
    precondition {
      condition     = length(local.pool_tags[each.key]) <= 45
      error_message = "pools.${each.key}.compute_provider.ec2.tags, with the tags that it inherits, must be at most 45."
    }

    precondition {
      condition     = local.has_one_subnet_to_a_zone[each.key]
      error_message = "pools.${each.key}.compute_provider.ec2.subnet_ids must have at most one subnet in each availability zone."
    }
  }
}
