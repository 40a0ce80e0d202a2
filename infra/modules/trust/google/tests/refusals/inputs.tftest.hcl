run "each_wrong_input_is_named" {
  command = plan

  variables {
    project = "acme-billing"
    name    = "gcp-tfleet" # refused: name must be

    trust = {
      issuer     = "https://tfleet.example.com/" # refused: trust.issuer
      team       = "*"                           # refused: trust.team
      workspaces = { billing = { id = "*" } }    # refused: trust.workspaces.*.id
    }

    jwks_json = "{\"keys\":[{\"kty\":\"RSA\",\"d\":\"private\"}]}" # refused: jwks_json must be

    plan  = { roles = { read = "viewer" } } # refused: plan.roles
    apply = { roles = { all = "owner" } }   # refused: apply.roles
  }
}
