# Plan and apply get different values, so that a mix-up shows.
override_resource {
  target = azurerm_user_assigned_identity.this["plan"]
  values = {
    id           = "/subscriptions/1/resourceGroups/identities/providers/Microsoft.ManagedIdentity/userAssignedIdentities/tfleet-plan"
    principal_id = "00000000-0000-0000-0000-000000000001"
  }
}

override_resource {
  target = azurerm_user_assigned_identity.this["apply"]
  values = {
    id           = "/subscriptions/1/resourceGroups/identities/providers/Microsoft.ManagedIdentity/userAssignedIdentities/tfleet-apply"
    principal_id = "00000000-0000-0000-0000-000000000002"
  }
}

variables {
  resource_group = { name = "identities", location = "westeurope" }

  trust = {
    issuer = "https://tfleet.example.com"
    team   = "payments"

    workspaces = {
      billing   = { id = "3f9a1c0b7d2e" }
      "site.eu" = { id = "00000000000a", repository = "web", dir = "envs/eu" }
    }
  }
}

run "by_default_each_identity_trusts_its_own_phase_and_nothing_is_granted" {
  assert {
    condition = length(azurerm_federated_identity_credential.this) == 4 && alltrue([
      for phase in ["plan", "apply"] : {
        for credential in azurerm_federated_identity_credential.this : credential.name => credential.subject
        if credential.user_assigned_identity_id == azurerm_user_assigned_identity.this[phase].id
        } == {
        billing-3f9a1c0b7d2e = "team:payments:workspace:billing:id:3f9a1c0b7d2e:phase:${phase}"
        site_eu-00000000000a = "team:payments:workspace:site.eu:id:00000000000a:phase:${phase}:repository:web:dir:envs/eu"
      }
    ])
    error_message = "An identity trusts another workspace or phase."
  }

  assert {
    condition = alltrue([
      for credential in azurerm_federated_identity_credential.this :
      credential.issuer == "https://tfleet.example.com" && one(credential.audience) == "api://AzureADTokenExchange"
    ])
    error_message = "A credential takes another issuer or audience."
  }

  assert {
    condition     = length(azurerm_role_assignment.this) == 0
    error_message = "The identities have roles that nobody gave them."
  }

  assert {
    condition = output.environment == {
      TFC_AZURE_PROVIDER_AUTH   = "true"
      TFC_AZURE_PLAN_CLIENT_ID  = azurerm_user_assigned_identity.this["plan"].client_id
      TFC_AZURE_APPLY_CLIENT_ID = azurerm_user_assigned_identity.this["apply"].client_id
      ARM_TENANT_ID             = "tenant"
      ARM_SUBSCRIPTION_ID       = "subscription"
    }
    error_message = "The environment is not what a job reads."
  }
}

run "each_identity_gets_its_own_roles" {
  variables {
    plan  = { roles = { read = { role = "Reader", scope = "/subscriptions/1/resourceGroups/billing" } } }
    apply = { roles = { write = { role = "Contributor", scope = "/subscriptions/1/resourceGroups/billing" } } }
  }

  assert {
    condition = { for grant in azurerm_role_assignment.this : grant.role_definition_name => grant.principal_id } == {
      Reader      = output.plan_identity.principal_id
      Contributor = output.apply_identity.principal_id
    }
    error_message = "A role is on the wrong identity."
  }
}
