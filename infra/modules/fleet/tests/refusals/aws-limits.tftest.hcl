run "what_aws_would_refuse_at_apply_is_refused_at_plan" {
  command = plan

  variables {
    artifacts    = { dir = "../../../dist" }
    repositories = { infra = { url = "https://example.com/infra" } }

    # refused: pools.default.compute_provider.ec2.tags
    pools = {
      default = {
        compute_provider = { ec2 = { vpc_id = "vpc-1", subnet_ids = ["subnet-1"], tags = { for index in range(41) : index => "x" } } }
      }
    }

    # refused: role_bindings may name at most 400 roles
    # refused: role_bindings name roles whose ARNs are too long
    role_bindings = [
      for index in range(401) :
      { repository = "infra", paths = ["**"], plan_role = { arn = format("arn:aws:iam::111111111111:role/%0120d/plan", index) } }
    ]
  }
}
