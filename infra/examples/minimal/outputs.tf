output "url" {
  description = "TFLEET_URL."
  value       = module.fleet.api.url
}

output "admin_token_command" {
  description = "Prints the first TFLEET_TOKEN."
  value       = "aws ssm get-parameter --name ${module.fleet.ssm.admin_token} --with-decryption --query Parameter.Value --output text"
}
