run "fleet_without_a_pool_is_refused" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }
    pools     = {} # refused: pools must have at least one
  }
}
