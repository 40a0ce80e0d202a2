data "azurerm_client_config" "current" {}

locals {
  identities = { plan = var.plan, apply = var.apply }

  credentials = merge([
    for phase in keys(local.identities) : {
      for name, workspace in var.trust.workspaces : "${phase}/${name}" => {
        phase = phase
        name  = "${replace(name, ".", "_")}-${workspace.id}" # Azure allows no dot here.

        subject = join(":", concat(
          ["team", var.trust.team, "workspace", name, "id", workspace.id, "phase", phase],
          workspace.repository == null ? [] : ["repository", workspace.repository, "dir", coalesce(workspace.dir, ".")],
        ))
      }
    }
  ]...)
}

resource "azurerm_user_assigned_identity" "this" {
  for_each = local.identities

  name                = "${var.name}-${each.key}"
  resource_group_name = var.resource_group.name
  location            = var.resource_group.location
  tags                = var.tags
}

resource "azurerm_federated_identity_credential" "this" {
  for_each = local.credentials

  name                      = each.value.name
  user_assigned_identity_id = azurerm_user_assigned_identity.this[each.value.phase].id
  issuer                    = var.trust.issuer
  audience                  = ["api://AzureADTokenExchange"]
  subject                   = each.value.subject
}

resource "azurerm_role_assignment" "this" {
  for_each = merge([
    for phase, grants in local.identities : { for name, grant in grants.roles : "${phase}/${name}" => merge(grant, { phase = phase }) }
  ]...)

  scope                = each.value.scope
  role_definition_name = each.value.role
  principal_id         = azurerm_user_assigned_identity.this[each.value.phase].principal_id

  # Without the type, Azure may refuse a new identity that has not yet reached every region.
  principal_type = "ServicePrincipal"
}
