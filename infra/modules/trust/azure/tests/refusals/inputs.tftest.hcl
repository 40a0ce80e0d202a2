run "each_wrong_input_is_named" {
  command = plan

  variables {
    resource_group = { name = "identities", location = "westeurope" }
    name           = "two words" # refused: name must be

    trust = {
      issuer = "http://tfleet.example.com" # refused: trust.issuer
      team   = "*"                         # refused: trust.team

      # refused: trust.workspaces must have 1 to 20
      workspaces = {
        for index in range(21) : "${index}*" => { # refused: The keys of trust.workspaces
          id         = "*"                        # refused: trust.workspaces.*.id
          repository = "*"                        # refused: trust.workspaces.*.repository
          dir        = "../prod"                  # refused: trust.workspaces.*.dir
        }
      }
    }

    plan  = { roles = { read = { role = "Reader", scope = "billing" } } } # refused: plan.roles
    apply = { roles = { all = { role = "Owner", scope = "/" } } }         # refused: apply.roles
  }
}
