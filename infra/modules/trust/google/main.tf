locals {
  accounts = { plan = var.plan, apply = var.apply }

  workspace_ids = toset([for workspace in var.trust.workspaces : workspace.id])
}

resource "google_iam_workload_identity_pool" "this" {
  project                   = var.project
  workload_identity_pool_id = var.name
  description               = "For the tfleet jobs of team ${var.trust.team}"
}

resource "google_iam_workload_identity_pool_provider" "this" {
  project                            = var.project
  workload_identity_pool_id          = google_iam_workload_identity_pool.this.workload_identity_pool_id
  workload_identity_pool_provider_id = var.name

  # A token's `sub` can be longer than the 127 bytes that Google allows for a subject.
  attribute_mapping   = { "google.subject" = "assertion.terraform_workspace_id + ':' + assertion.terraform_run_phase" }
  attribute_condition = "assertion.terraform_organization_name == '${var.trust.team}'"

  # Without `allowed_audiences`, the audience must be this provider's name, which is tfleet's default.
  oidc {
    issuer_uri = var.trust.issuer
    jwks_json  = var.jwks_json
  }
}

resource "google_service_account" "this" {
  for_each = local.accounts

  project     = var.project
  account_id  = "${var.name}-${each.key}"
  description = "For tfleet's ${each.key} jobs"
}

resource "google_service_account_iam_member" "trust" {
  for_each = merge([
    for phase in keys(local.accounts) : { for id in local.workspace_ids : "${id}:${phase}" => phase }
  ]...)

  service_account_id = google_service_account.this[each.value].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "principal://iam.googleapis.com/${google_iam_workload_identity_pool.this.name}/subject/${each.key}"
}

resource "google_project_iam_member" "this" {
  for_each = merge([
    for phase, grants in local.accounts : { for name, role in grants.roles : "${phase}/${name}" => { phase = phase, role = role } }
  ]...)

  project = var.project
  role    = each.value.role
  member  = google_service_account.this[each.value.phase].member
}
