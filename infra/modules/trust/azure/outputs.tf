output "environment" {
  description = "The environment variables that make a workspace's jobs use the identities."
  value = {
    TFC_AZURE_PROVIDER_AUTH   = "true"
    TFC_AZURE_PLAN_CLIENT_ID  = azurerm_user_assigned_identity.this["plan"].client_id
    TFC_AZURE_APPLY_CLIENT_ID = azurerm_user_assigned_identity.this["apply"].client_id
    ARM_TENANT_ID             = data.azurerm_client_config.current.tenant_id
    ARM_SUBSCRIPTION_ID       = data.azurerm_client_config.current.subscription_id
  }
}

output "plan_identity" {
  description = "The plan identity's `client_id`, and its `principal_id` for grants of your own."
  value       = { client_id = azurerm_user_assigned_identity.this["plan"].client_id, principal_id = azurerm_user_assigned_identity.this["plan"].principal_id }
}

output "apply_identity" {
  description = "The apply identity's `client_id`, and its `principal_id` for grants of your own."
  value       = { client_id = azurerm_user_assigned_identity.this["apply"].client_id, principal_id = azurerm_user_assigned_identity.this["apply"].principal_id }
}
