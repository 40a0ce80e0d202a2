run "missing_files_are_named" {
  command = plan

  variables {
    artifacts = { dir = "nowhere" }                                   # refused: artifacts.dir lacks x86_64/lambda.zip
    pools     = { default = { compute_provider = { microvm = {} } } } # refused: arm64/microvm-image.zip. Run `make dist`
  }
}
