output "url" {
  description = "TFLEET_URL."
  value       = module.fleet.api.url
}

output "admin_token_command" {
  description = "Prints the first TFLEET_TOKEN."
  value       = "aws s3 cp ${module.fleet.secrets.admin_token} -"
}

output "webhook" {
  description = "Where the repository's deliveries go, and the object that holds their secret."
  value = {
    url        = "${module.fleet.webhook.url}/webhooks/generic"
    secret_uri = module.fleet.secrets.webhook_secrets["infra"]
  }
}

output "api_role" {
  description = "`trust.api_role` for the target-roles module in each of `accounts`."
  value       = module.fleet.api_role
}
