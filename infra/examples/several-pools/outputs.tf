output "url" {
  description = "TFLEET_URL."
  value       = module.fleet.api.url
}

output "admin_token_command" {
  description = "Prints the first TFLEET_TOKEN."
  value       = "aws ssm get-parameter --name ${module.fleet.ssm.admin_token} --with-decryption --query Parameter.Value --output text"
}

output "webhook" {
  description = "Where the repository's deliveries go, and the parameter that holds their secret."
  value = {
    url              = "${module.fleet.webhook.url}/webhooks/generic"
    secret_parameter = module.fleet.ssm.webhook_secrets["infra"]
  }
}

output "api_role" {
  description = "`trust.api_role` for the target-roles module in each of `accounts`."
  value       = module.fleet.api_role
}
