run "each_wrong_input_is_named" {
  command = plan

  variables {
    name = "two words" # refused: name must be

    trust = {
      issuer = "https://tfleet.example.com:8443" # refused: trust.issuer must be
      team   = "*"                               # refused: trust.team

      workspaces = {
        "bill*" = {      # refused: The keys of trust.workspaces
          id  = "*"      # refused: trust.workspaces.*.id
          dir = "prod/*" # refused: trust.workspaces.*.dir
        }                # refused: trust.workspaces.*.repository
      }

      # refused: The keys of trust.repositories
      repositories = { "*" = ["accounts/**"] } # refused: trust.repositories must list
    }

    plan  = { policy_arns = { read = "ReadOnlyAccess" } } # refused: plan.policy_arns
    apply = { policies = { write = "not json" } }         # refused: apply.policies
  }
}
