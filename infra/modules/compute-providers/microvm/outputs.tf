locals {
  runner_log_groups = [for name, group in aws_cloudwatch_log_group.this : group if name == "runners"]
}

output "fragments" {
  description = "This provider's entry in runner-stack's `compute_providers`."
  value = {
    launch_policy = data.aws_iam_policy_document.launch.json
    reap_policy   = data.aws_iam_policy_document.reap.json
    event_pattern = null

    maintains       = true
    maintain_policy = data.aws_iam_policy_document.maintain.json

    environment = {
      TFLEET_PROVIDER_MICROVM = jsonencode({
        ingress_connector = local.no_ingress # Without one, a MicroVM gets a public endpoint.
        logs              = one([for group in local.runner_log_groups : { role_arn = var.runner.role.arn, log_group = group.name }])

        built_images       = local.built_image_arns
        follows_base_image = local.follows_base_image
      })
    }
  }
}

output "runner_needs" {
  description = "This provider's entry in runner-stack's `runner.needs`."
  value       = { service = "lambda.amazonaws.com", log_group_arns = local.runner_log_groups[*].arn }
}

output "compute" {
  description = "Each pool's `compute` settings for the config, by the pool's name."
  value = {
    for name, pool in var.pools : name => {
      image_arn        = pool.image == null ? local.image_of_size[pool.memory] : pool.image.arn
      image_version    = one(pool.image[*].version)
      sizes            = { for size in pool.other_sizes : size => local.image_of_size[size] }
      egress_connector = one(pool.egress_connector[*].arn)
    }
  }
}

output "resources" {
  description = "The built `images` by memory size, the `build_role` or null, and the `runners` and `builds` `log_groups` that exist."
  value = {
    images     = local.built_images
    build_role = one([for role in aws_iam_role.build : { arn = role.arn, name = role.name }])
    log_groups = { for name, group in aws_cloudwatch_log_group.this : name => { arn = group.arn, name = group.name } }
  }
}
