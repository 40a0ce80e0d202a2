# scripts/test-infra.sh appends this to the test files of modules/trust/google.
mock_provider "google" {
  mock_resource "google_iam_workload_identity_pool" {
    defaults = { name = "projects/1/locations/global/workloadIdentityPools/mock" }
  }
}
