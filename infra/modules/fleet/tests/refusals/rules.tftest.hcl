run "inputs_that_contradict_each_other_are_named" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }

    pools = {
      # refused: that scale-up may run for. See pools.hasty.
      hasty = { tags = { a = "b" }, boot_timeout = "90s", compute_provider = { microvm = {} } }

      # refused: 5 x jobs.lease. See pools.long-job, pools.long-life, pools.short-life.
      long-job   = { reserved = true, job_timeout = "8h", compute_provider = { microvm = {} } }
      long-life  = { reserved = true, max_life = "9h", compute_provider = { microvm = {} } }
      short-life = { reserved = true, max_life = "372m", compute_provider = { microvm = {} } }
      just-right = { reserved = true, max_life = "373m", compute_provider = { microvm = {} } }

      private = { tags = { c = "d" }, teams = ["ops"], compute_provider = { microvm = {} } }
      prod    = { tags = { env = "prod" }, reserved = true, compute_provider = { microvm = {} } }
      shared  = { reuse = true, compute_provider = { microvm = {} } }
    }

    # refused: not reserved. See repositories.closed, repositories.reserved.
    repositories = {
      infra    = { url = "https://example.com/infra" }
      closed   = { url = "https://example.com/closed", tags = { c = "d" } }
      reserved = { url = "https://example.com/reserved", tags = { env = "prod" } }
    }

    role_bindings = [
      # refused: one of `repositories`. See role_bindings[0].
      { repository = "typo", paths = ["**"] },

      # refused: its repository's team. See role_bindings[1], role_bindings[2].
      { repository = "infra", paths = ["**"], pool = "typo" },
      { repository = "infra", paths = ["**"], pool = "private" },

      # refused: its credentials. See role_bindings[3], role_bindings[4].
      { repository = "infra", paths = ["**"], plan_role = { arn = "arn:aws:iam::111111111111:role/a" } },
      { repository = "infra", paths = ["**"], pool = "shared", profiles = { a = { apply_role = { arn = "arn:aws:iam::111111111111:role/a" } } } },
      { repository = "infra", paths = ["**"], pool = "shared" },
    ]
  }
}
