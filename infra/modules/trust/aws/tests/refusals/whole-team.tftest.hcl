run "team_alone_is_refused" {
  command = plan

  variables {
    trust = { issuer = "https://tfleet.example.com", team = "payments" } # refused: trust needs workspaces or repositories
  }
}
