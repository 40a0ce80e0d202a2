output "fragments" {
  description = "This provider's entry in runner-stack's `compute_providers`."
  value = {
    environment   = { TFLEET_PROVIDER_EC2 = jsonencode({ fleet = var.prefix }) }
    launch_policy = data.aws_iam_policy_document.launch.json
    reap_policy   = data.aws_iam_policy_document.reap.json

    # The event has no tags, so any instance of the account that ends wakes scale-down.
    event_pattern = jsonencode({
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance State-change Notification"]
      detail      = { state = ["terminated"] }
    })
  }
}

output "runner_needs" {
  description = "This provider's entry in runner-stack's `runner.needs`."
  value       = { service = "ec2.amazonaws.com", log_group_arns = [] }
}

output "compute" {
  description = "Each pool's `compute` settings for the config, by the pool's name."
  value = {
    for name, pool in var.pools : name => {
      launch_template = {
        id      = aws_launch_template.runner[name].id
        version = tostring(aws_launch_template.runner[name].latest_version)
      }
      instance_types = distinct(coalesce(pool.instance_types, local.default_instance_types[pool.architecture]))
      subnet_ids     = distinct(pool.subnet_ids)
      spot           = pool.spot
      root_volume    = { device_name = pool.volume.device_name, kms_key_arn = one(var.settings.kms_key[*].arn) }
      agent_sha256   = trimprefix(aws_s3_object.agent[pool.architecture].key, "agents/")
      setup_script   = pool.setup_script
      tags           = local.pool_tags[name]
    }
  }
}

output "resources" {
  description = "The `launch_templates` and `security_groups` by pool, and the `instance_profile` or null."
  value = {
    launch_templates = { for name, template in aws_launch_template.runner : name => { arn = template.arn, id = template.id } }
    security_groups  = { for name, group in aws_security_group.runner : name => { arn = group.arn, id = group.id } }
    instance_profile = one([for profile in aws_iam_instance_profile.runner : { arn = profile.arn, name = profile.name }])
  }
}

output "identity_key" {
  description = "The public key that signs the region's instance identity documents, as DER in base64."
  value       = replace(local.identity_key, "/-----[A-Z ]+-----|\\s/", "")

  precondition {
    condition     = local.identity_key != "" && !strcontains(local.identity_key, "CERTIFICATE")
    error_message = "Set compute_provider.ec2.identity_key to what `openssl x509 -pubkey -noout` prints for the region's RSA certificate, from \"AWS public certificates for instance identity document signatures\" in the EC2 guide."
  }
}
