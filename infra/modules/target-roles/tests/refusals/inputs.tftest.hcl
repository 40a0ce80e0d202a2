run "each_wrong_input_is_named" {
  command = plan

  variables {
    name = "two words" # refused: name must be

    trust = {
      api_role     = { arn = "arn:aws:iam::111111111111:role/*" } # refused: trust.api_role.arn
      external_id  = "x"                                          # refused: trust.external_id
      repositories = ["infra"]                                    # refused: trust.repositories
    }

    plan = {
      policy_arns = { read = "ReadOnlyAccess" } # refused: plan.policy_arns
      policies    = { read = "not json" }       # refused: plan.policies
    }

    apply = {
      policy_arns = { all = "AdministratorAccess" }          # refused: apply.policy_arns
      policies    = { state-backend = "{\"Statement\":[]}" } # refused: apply.policies
    }

    state_backend = {
      bucket     = { arn = "states" }       # refused: state_backend.bucket.arn
      keys       = ["/prod"]                # refused: state_backend.keys
      lock_table = { arn = "locks" }        # refused: state_backend.lock_table.arn
      kms_key    = { arn = "alias/states" } # refused: state_backend.kms_key.arn
    }

    iam = {
      path                 = "fleet"              # refused: iam.path
      permissions_boundary = { arn = "boundary" } # refused: iam.permissions_boundary.arn
    }
  }
}
