run "provider_of_another_issuer_is_refused" {
  command = plan

  variables {
    trust         = { issuer = "https://tfleet.example.com", team = "payments", repositories = { infra = ["."] } }
    oidc_provider = { arn = "arn:aws:iam::111111111111:oidc-provider/other.example.com" } # refused: oidc_provider.arn
  }
}
