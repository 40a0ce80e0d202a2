run "more_pools_than_a_policy_can_name_are_refused" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }

    # refused: pools may have at most 30 on EC2
    pools = { for index in range(31) : index => { compute_provider = { ec2 = { vpc_id = "vpc-1", subnet_ids = ["subnet-1"] } } } }
  }
}
