network = {
  vpc_id     = "vpc-0123456789abcdef0"
  subnet_ids = ["subnet-0123456789abcdef0", "subnet-0123456789abcdef1"]
}

repository_url = "https://git.example.com/acme/infra.git"

accounts = {
  shop-staging = { id = "111111111111" }
  shop-prod    = { id = "222222222222", production = true }
  data-prod    = { id = "333333333333", production = true }
}
