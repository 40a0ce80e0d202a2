output "environment" {
  description = "The environment variables that make a workspace's jobs use the service accounts."
  value = {
    TFC_GCP_PROVIDER_AUTH               = "true"
    TFC_GCP_WORKLOAD_PROVIDER_NAME      = google_iam_workload_identity_pool_provider.this.name
    TFC_GCP_PLAN_SERVICE_ACCOUNT_EMAIL  = google_service_account.this["plan"].email
    TFC_GCP_APPLY_SERVICE_ACCOUNT_EMAIL = google_service_account.this["apply"].email
  }
}

output "plan_service_account" {
  description = "The plan service account's `email`, and its `member` for grants of your own."
  value       = { email = google_service_account.this["plan"].email, member = google_service_account.this["plan"].member }
}

output "apply_service_account" {
  description = "The apply service account's `email`, and its `member` for grants of your own."
  value       = { email = google_service_account.this["apply"].email, member = google_service_account.this["apply"].member }
}
