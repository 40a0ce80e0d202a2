variables {
  name        = "api"
  description = "A function"
  timeout     = 60
  environment = { A = "b" }
}

run "function_that_asks_for_nothing_gets_the_least" {
  variables {
    fleet = {
      prefix    = "test"
      tags      = {}
      artifacts = { dir = "../../../dist" }
      iam       = { path = "/" }
      queue     = { arn = "queue" }
      lambda    = { architecture = "x86_64", memory = {}, reserved_concurrency = {}, tags = {} }
      logs      = { retention_in_days = 30, class = "STANDARD", tags = {} }

      storage = {
        table      = { arn = "table" }
        bucket     = { arn = "bucket" }
        config_key = "config/tfleet.json"
        kms_key    = { arn = "storage-key" }
      }
    }
  }

  assert {
    condition = (
      keys(output.effective.access) == ["KeepAwayFromTokens", "ReadConfig", "UseStorageKey", "UseTable", "WriteLog"] &&
      output.effective.access.UseStorageKey.actions == toset(["kms:Decrypt"]) &&
      output.effective.access.ReadConfig.resources == toset(["bucket/config/tfleet.json"]) &&
      output.effective.access.WriteLog.resources == toset(["${aws_cloudwatch_log_group.this.arn}:*"])
    )
    error_message = "It has more or less than its log, the config and the table."
  }

  assert {
    condition = (
      output.effective.access.KeepAwayFromTokens.effect == "Deny" &&
      one(output.effective.access.KeepAwayFromTokens.condition).test == "ForAnyValue:StringLike" &&
      one(output.effective.access.KeepAwayFromTokens.condition).variable == "dynamodb:LeadingKeys" &&
      one(one(output.effective.access.KeepAwayFromTokens.condition).values) == "tokens#*"
    )
    error_message = "It can reach the tokens."
  }

  assert {
    condition     = output.url == null && length(concat(aws_lambda_permission.url, aws_lambda_permission.invoke_through_url)) == 0
    error_message = "It is public."
  }

  assert {
    condition     = aws_lambda_function.this.reserved_concurrent_executions == -1 && length(aws_lambda_function.this.vpc_config) == 0
    error_message = "It reserves concurrency, or is in a VPC."
  }

  assert {
    condition     = aws_lambda_function.this.source_code_hash == filebase64sha256("../../../dist/x86_64/lambda.zip")
    error_message = "It does not run its own zip."
  }
}

run "every_setting_reaches_its_resource" {
  variables {
    public   = true
    events   = { timer = { schedule = "rate(1 minute)" } }
    policies = { extra = "{\"Statement\":[]}" }

    access = {
      tokens  = true
      queue   = true
      wake    = ["reporter"]
      blobs   = { get = ["states"], put = ["logs"], delete = ["inputs"], list = ["salvage"] }
      secrets = { read = ["*"], write = ["*"] }
    }

    fleet = {
      prefix    = "test"
      tags      = { a = "fleet", b = "fleet" }
      artifacts = { dir = "../../../dist" }
      iam       = { path = "/fleet/", permissions_boundary = { arn = "arn:aws-us-gov:iam::111111111111:policy/boundary" } }
      queue     = { arn = "queue" }

      storage = {
        table      = { arn = "table" }
        bucket     = { arn = "bucket" }
        config_key = "config/tfleet.json"
        kms_key    = { arn = "storage-key" }
      }

      lambda = {
        architecture         = "arm64"
        memory               = { api = 2048 }
        reserved_concurrency = { api = 50 }
        tags                 = { b = "lambda", "tfleet:fleet" = "forged" }
        kms_key              = { arn = "arn:aws-us-gov:kms:us-gov-west-1:111111111111:key/lambda" }
        s3_bucket            = { name = "code" }
        vpc                  = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
      }

      logs = {
        retention_in_days = 7
        class             = "INFREQUENT_ACCESS"
        tags              = { b = "logs", "tfleet:fleet" = "forged" }
        kms_key           = { arn = "arn:aws-us-gov:kms:us-gov-west-1:111111111111:key/logs" }
      }
    }
  }

  assert {
    condition = (
      aws_lambda_permission.url[0].action == "lambda:InvokeFunctionUrl" &&
      aws_lambda_permission.url[0].function_url_auth_type == "NONE" &&
      aws_lambda_permission.invoke_through_url[0].action == "lambda:InvokeFunction" &&
      aws_lambda_permission.invoke_through_url[0].invoked_via_function_url &&
      output.url == "https://function.example.com"
    )
    error_message = "The URL lacks one of its two permissions, or anyone may invoke the function directly."
  }

  assert {
    condition = (
      aws_lambda_permission.events["timer"].source_arn == aws_cloudwatch_event_rule.this["timer"].arn &&
      aws_cloudwatch_event_target.this["timer"].arn == aws_lambda_function.this.arn &&
      aws_lambda_function_event_invoke_config.this[0].maximum_retry_attempts == 0
    )
    error_message = "The timer is not wired to the function."
  }

  assert {
    condition = alltrue([
      for sid, resource in {
        GetBlobs      = "bucket/states/*"
        PutBlobs      = "bucket/logs/*"
        DeleteBlobs   = "bucket/inputs/*"
        ListBlobs     = "bucket"
        SendToQueue   = "queue"
        WakeFunctions = "arn:aws-us-gov:lambda:us-gov-west-1:111111111111:function:test-reporter"
        WriteSecrets  = "bucket/secrets/*"
        UseStorageKey = "storage-key"
      } : one(output.effective.access[sid].resources) == resource
    ])
    error_message = "A grant names the wrong resource."
  }

  assert {
    condition = (
      one(one(output.effective.access.ListBlobs.condition).values) == "salvage/*" &&
      !contains(keys(output.effective.access), "KeepAwayFromTokens") &&
      keys(output.effective.policies) == ["extra"]
    )
    error_message = "The listing, the tokens or the further policies are not as asked."
  }

  assert {
    condition = (
      output.effective.access.UseStorageKey.actions == toset(["kms:Decrypt", "kms:GenerateDataKey"]) &&
      toset(one(output.effective.access.UseStorageKey.condition).values) == toset(formatlist("%s.us-gov-west-1.amazonaws.com", ["dynamodb", "s3", "sqs"])) &&
      endswith(one(one(output.effective.access.DecryptEnvironment.condition).values), ":function:test-api")
    )
    error_message = "A key cannot be used, or can be used outside its service."
  }

  assert {
    condition = (
      contains(output.effective.access.JoinVpc.actions, "ec2:CreateNetworkInterface") &&
      output.effective.access.LeaveInterfacesToLambda.effect == "Deny" &&
      one(output.effective.access.LeaveInterfacesToLambda.condition).variable == "lambda:SourceFunctionArn" &&
      one(aws_lambda_function.this.vpc_config[0].subnet_ids) == "subnet-1"
    )
    error_message = "It cannot join the VPC, or its code can make network interfaces."
  }

  assert {
    condition = (
      aws_iam_role.this.path == "/fleet/" && endswith(aws_iam_role.this.permissions_boundary, "/boundary") &&
      aws_lambda_function.this.memory_size == 2048 && aws_lambda_function.this.reserved_concurrent_executions == 50 &&
      endswith(aws_lambda_function.this.kms_key_arn, "/lambda") && endswith(aws_cloudwatch_log_group.this.kms_key_id, "/logs") &&
      aws_cloudwatch_log_group.this.retention_in_days == 7 && aws_cloudwatch_log_group.this.log_group_class == "INFREQUENT_ACCESS" &&
      aws_lambda_function.this.s3_bucket == "code" && endswith(aws_s3_object.zip[0].source, "/arm64/lambda.zip")
    )
    error_message = "A setting was dropped."
  }

  assert {
    condition = (
      aws_lambda_function.this.tags == tomap({ a = "fleet", b = "lambda", "tfleet:fleet" = "test" }) &&
      aws_iam_role.this.tags == aws_lambda_function.this.tags &&
      aws_cloudwatch_log_group.this.tags == tomap({ a = "fleet", b = "logs", "tfleet:fleet" = "test" })
    )
    error_message = "Tags are not layered in the documented order."
  }
}
