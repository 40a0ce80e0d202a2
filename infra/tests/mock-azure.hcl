# scripts/test-infra.sh appends this to the test files of modules/trust/azure.
mock_provider "azurerm" {
  mock_data "azurerm_client_config" {
    defaults = { tenant_id = "tenant", subscription_id = "subscription" }
  }
}
