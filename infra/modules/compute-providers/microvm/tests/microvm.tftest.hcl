variables {
  prefix  = "test"
  tags    = { a = "fleet", b = "fleet", c = "fleet" }
  storage = { bucket = { arn = "bucket", name = "bucket" }, kms_key = { arn = "storage-key" } }
  iam     = { path = "/fleet/", permissions_boundary = { arn = "arn:aws-us-gov:iam::111111111111:policy/boundary" } }
  runner  = { role = { arn = "runner-role" } }

  housekeeping = { name = "test-housekeeping" }

  observability = {
    logs = {
      retention_in_days = 7
      class             = "STANDARD"
      tags              = { c = "logs" }
      kms_key           = { arn = "arn:aws-us-gov:kms:us-gov-west-1:111111111111:key/logs" }
    }
  }
}

run "one_image_is_built_for_each_size" {
  variables {
    artifacts = { dir = "../../../../dist" }
    pools     = { a = { memory = 2048 }, b = { memory = 2048, other_sizes = [512] } }

    settings = {
      logs       = true
      tags       = { b = "microvm", c = "microvm", "tfleet:fleet" = "forged" }
      base_image = { name = "al2023-1" }
    }
  }

  assert {
    condition = alltrue([
      for size in ["512", "2048"] : alltrue([
        for image in [jsondecode(aws_cloudformation_stack.image[size].template_body).Resources.Image.Properties] :
        image.Name == "test-${size}" && image.Resources[0].MinimumMemoryInMiB == tonumber(size) &&
        image.BaseImageArn == "arn:aws-us-gov:lambda:us-gov-west-1:aws:microvm-image:al2023-1" && image.BaseImageVersion == "7" &&
        image.CodeArtifact.Uri == "s3://bucket/images/${sha256("arm64/microvm-image.zip")}.zip" &&
        image.CpuConfigurations[0].Architecture == "ARM_64" && length(image.AdditionalOsCapabilities) == 0 &&
        image.Hooks.MicrovmImageHooks.Ready == "ENABLED" &&
        image.Hooks.MicrovmHooks.Run == "ENABLED" && image.Hooks.MicrovmHooks.Terminate == "ENABLED" &&
        strcontains(file("../../../image/Dockerfile"), "\"0.0.0.0:${image.Hooks.Port}\"")
      ])
    ]) && length(aws_cloudformation_stack.image) == 2
    error_message = "An image is missing, or its hooks would not reach the agent."
  }

  assert {
    condition     = endswith(output.compute.a.image_arn, ":test-2048") && output.compute.a.image_version == null && endswith(output.compute.b.sizes["512"], ":test-512")
    error_message = "A pool does not run the newest version of its images."
  }

  assert {
    condition = [
      for statement in concat(data.aws_iam_policy_document.launch.statement, data.aws_iam_policy_document.reap.statement) :
      "${join(" ", sort(statement.actions))} on ${join(" ", sort([for arn in statement.resources : regex("[^:]+$", arn)]))}"
      ] == [
      "lambda:RunMicrovm on test-2048 test-512",
      "lambda:GetMicrovmImage on test-2048 test-512",
      "lambda:PassNetworkConnector on *",
      "iam:PassRole on runner-role",
      "lambda:ListMicrovms on *",
      "lambda:GetMicrovm lambda:TerminateMicrovm on test-1024 test-2048 test-4096 test-512 test-8192",
    ]
    error_message = "The MicroVM calls are not granted, or not only on the fleet's images."
  }

  assert {
    condition = jsondecode(output.fragments.environment.TFLEET_PROVIDER_MICROVM) == {
      ingress_connector = "arn:aws-us-gov:lambda:us-gov-west-1:aws:network-connector:aws-network-connector:NO_INGRESS"
      logs              = { role_arn = "runner-role", log_group = "/aws/lambda-microvms/test-runners" }

      built_images       = [output.compute.a.image_arn, output.compute.b.sizes["512"]]
      follows_base_image = true
    } && length(output.runner_needs.log_group_arns) == 1
    error_message = "MicroVMs would be reachable, or could not write their log."
  }

  assert {
    condition = (
      [for statement in data.aws_iam_policy_document.build[0].statement : one(statement.resources)] ==
      ["bucket/images/*", "${aws_cloudwatch_log_group.this["builds"].arn}:*", "storage-key"] &&
      one(data.aws_iam_policy_document.build_trust.statement).actions == toset(["sts:AssumeRole", "sts:TagSession"]) &&
      aws_iam_role.build[0].path == "/fleet/" && endswith(aws_iam_role.build[0].permissions_boundary, "/boundary")
    )
    error_message = "The build role reaches more than its source and its log, or lacks a setting."
  }

  assert {
    condition = aws_iam_role.build[0].tags == tomap({ a = "fleet", b = "microvm", c = "microvm", "tfleet:fleet" = "test" }) && alltrue([
      for group in aws_cloudwatch_log_group.this :
      group.tags == tomap({ a = "fleet", b = "microvm", c = "logs", "tfleet:fleet" = "test" }) &&
      group.retention_in_days == 7 && endswith(group.kms_key_id, "/logs")
    ])
    error_message = "Tags are not layered in the documented order, or a log group lacks a setting."
  }
}

run "given_image_without_logs_needs_no_build_file_or_role" {
  variables {
    artifacts = { dir = "nowhere" }
    settings  = { logs = false, tags = {}, base_image = { name = "al2023-1", version = "1" } }

    pools = {
      a = {
        memory           = 2048
        image            = { arn = "arn:aws-us-gov:lambda:us-gov-west-1:111111111111:microvm-image:given" }
        egress_connector = { arn = "arn:aws-us-gov:lambda:us-gov-west-1:111111111111:network-connector:private" }
      }
    }
  }

  assert {
    condition     = length(output.resources.images) == 0 && output.resources.build_role == null && length(output.resources.log_groups) == 0
    error_message = "Something was made for a build or a log."
  }

  assert {
    condition = (
      endswith(output.compute.a.image_arn, ":given") && output.compute.a.image_version == null &&
      endswith(output.compute.a.egress_connector, ":private") &&
      endswith(one(data.aws_iam_policy_document.launch.statement[0].resources), ":given")
    )
    error_message = "The pool does not use the given image and connector."
  }

  assert {
    condition = (
      jsondecode(output.fragments.environment.TFLEET_PROVIDER_MICROVM).logs == null &&
      !contains(data.aws_iam_policy_document.launch.statement[*].sid, "PassRunnerRole")
    )
    error_message = "MicroVMs get a role that they have no use for."
  }
}
