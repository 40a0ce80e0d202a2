# Plan and apply get different values, so that a mix-up shows.
override_resource {
  target = google_service_account.this["plan"]
  values = {
    name   = "projects/acme-billing/serviceAccounts/tfleet-plan@acme-billing.iam.gserviceaccount.com"
    member = "serviceAccount:tfleet-plan@acme-billing.iam.gserviceaccount.com"
  }
}

override_resource {
  target = google_service_account.this["apply"]
  values = {
    name   = "projects/acme-billing/serviceAccounts/tfleet-apply@acme-billing.iam.gserviceaccount.com"
    member = "serviceAccount:tfleet-apply@acme-billing.iam.gserviceaccount.com"
  }
}

variables {
  project = "acme-billing"

  trust = {
    issuer     = "https://tfleet.example.com"
    team       = "payments"
    workspaces = { billing = { id = "3f9a1c0b7d2e" }, site = { id = "00000000000a" } }
  }
}

run "by_default_each_account_trusts_its_own_phase_and_nothing_is_granted" {
  assert {
    condition = alltrue([
      for provider in [google_iam_workload_identity_pool_provider.this] :
      provider.attribute_condition == "assertion.terraform_organization_name == 'payments'" &&
      provider.attribute_mapping["google.subject"] == "assertion.terraform_workspace_id + ':' + assertion.terraform_run_phase" &&
      provider.oidc[0].issuer_uri == "https://tfleet.example.com" && provider.oidc[0].allowed_audiences == null && provider.oidc[0].jwks_json == null
    ])
    error_message = "The provider takes another team, issuer or audience."
  }

  assert {
    condition = length(google_service_account_iam_member.trust) == 4 && alltrue([
      for pair in setproduct(["3f9a1c0b7d2e", "00000000000a"], ["plan", "apply"]) : anytrue([
        for grant in google_service_account_iam_member.trust :
        grant.member == "principal://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/mock/subject/${pair[0]}:${pair[1]}" &&
        grant.service_account_id == google_service_account.this[pair[1]].name && grant.role == "roles/iam.workloadIdentityUser"
      ])
    ])
    error_message = "An account trusts another workspace or phase."
  }

  assert {
    condition     = length(google_project_iam_member.this) == 0
    error_message = "The accounts have roles that nobody gave them."
  }

  assert {
    condition = output.environment == {
      TFC_GCP_PROVIDER_AUTH               = "true"
      TFC_GCP_WORKLOAD_PROVIDER_NAME      = google_iam_workload_identity_pool_provider.this.name
      TFC_GCP_PLAN_SERVICE_ACCOUNT_EMAIL  = google_service_account.this["plan"].email
      TFC_GCP_APPLY_SERVICE_ACCOUNT_EMAIL = google_service_account.this["apply"].email
    }
    error_message = "The environment is not what a job reads."
  }
}

run "private_issuer_gives_its_keys_and_each_account_gets_its_own_roles" {
  variables {
    jwks_json = "{\"keys\":[{\"kty\":\"RSA\",\"alg\":\"RS256\",\"use\":\"sig\",\"kid\":\"a\",\"n\":\"AQAB\",\"e\":\"AQAB\"}]}"
    plan      = { roles = { read = "roles/viewer" } }
    apply     = { roles = { write = "projects/acme-billing/roles/deploy" } }
  }

  assert {
    condition     = google_iam_workload_identity_pool_provider.this.oidc[0].jwks_json == var.jwks_json
    error_message = "The keys are not passed on."
  }

  assert {
    condition = { for grant in google_project_iam_member.this : grant.role => grant.member } == {
      "roles/viewer"                       = output.plan_service_account.member
      "projects/acme-billing/roles/deploy" = output.apply_service_account.member
    }
    error_message = "A role is on the wrong account."
  }
}
