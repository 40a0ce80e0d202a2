variables {
  artifacts  = { dir = "../../../dist" }
  pools      = { dc = { teams = ["default"], compute_provider = { external = {} } } }
  public_url = "https://tfleet.example.com/"
}

run "rules_and_policy_files_reach_the_config_without_nulls" {
  variables {
    approvals      = [{ name = "prod", group = "platform", tags = { env = "prod" } }]
    groups         = { platform = ["ann", "bo"] }
    forge_accounts = { "github.com" = { ann-gh = "ann" } }
    policies       = [{ name = "base", path = "tests/policies" }]
    identity       = { issuer = "https://id.example.com/" }
    jobs           = { policy_timeout = "10s", policy_memory_mib = 256 }
    notifications  = { chat = { format = "slack", on = ["break_glass"] } }
  }

  assert {
    condition = jsonencode(jsondecode(aws_s3_object.config.content).approvals) == jsonencode([{
      name         = "prod"
      count        = 1
      group        = "platform"
      changes      = "any"
      teams        = []
      workspaces   = []
      repositories = []
      paths        = []
      tags         = { env = "prod" }
    }])
    error_message = "The approval rule in the config is not what the server reads."
  }

  assert {
    condition = jsonencode(jsondecode(aws_s3_object.config.content).policies) == jsonencode([{
      name         = "base"
      files        = { for name in ["main.rego", "lib/data.yaml", "policies.hcl"] : name => file("tests/policies/${name}") }
      enforcement  = "hard-mandatory"
      teams        = []
      workspaces   = []
      repositories = []
      paths        = []
      tags         = {}
    }])
    error_message = "The policy set in the config is not what the server reads."
  }

  assert {
    condition = alltrue([
      for config in [jsondecode(aws_s3_object.config.content)] :
      config.groups == { platform = ["ann", "bo"] } && config.forge_accounts == { "github.com" = { ann-gh = "ann" } } &&
      config.jobs.policy_timeout == "10s" && config.jobs.policy_memory_mib == 256 &&
      config.identity == { issuer = "https://id.example.com" } && output.identity_issuer == config.identity.issuer
    ])
    error_message = "A setting is not passed on, or the issuer differs from the output."
  }
}

run "issuer_is_the_public_url_unless_given" {
  command = plan

  variables {
    identity = { token_life = "15m" }
  }

  assert {
    condition     = jsondecode(aws_s3_object.config.content).identity == { token_life = "15m" } && output.identity_issuer == "https://tfleet.example.com"
    error_message = "The issuer is not the public URL."
  }
}
