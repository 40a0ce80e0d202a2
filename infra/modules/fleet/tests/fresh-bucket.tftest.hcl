run "config_is_read_before_versioning_has_taken_effect" {
  variables {
    artifacts = { dir = "../../../dist" }
    pools     = { dc = { teams = ["default"], compute_provider = { external = {} } } }
  }

  override_resource {
    target = aws_s3_object.config
    values = { version_id = "" }
  }

  assert {
    condition     = module.api.effective.environment.TFLEET_CONFIG_VERSION == "null"
    error_message = "The functions get an empty version."
  }
}
