output "url" {
  description = "TFLEET_URL."
  value       = module.fleet.api.url
}

output "admin_token_command" {
  description = "Prints the first TFLEET_TOKEN."
  value       = "aws s3 cp ${module.fleet.secrets.admin_token} -"
}
