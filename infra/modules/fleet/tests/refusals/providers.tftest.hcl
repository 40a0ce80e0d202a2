run "each_wrong_provider_setting_is_named" {
  command = plan

  variables {
    artifacts = { dir = "../../../dist" }

    compute_provider = {
      ec2     = { kms_key = { arn = "key" } }     # refused: compute_provider.ec2.kms_key.arn
      microvm = { base_image = { name = "a:b" } } # refused: compute_provider.microvm.base_image
    }

    pools = {
      instances = {
        compute_provider = {
          ec2 = {
            vpc_id             = "default"                             # refused: ec2.vpc_id
            subnet_ids         = []                                    # refused: ec2.subnet_ids
            security_group_ids = ["default"]                           # refused: ec2.security_group_ids
            egress_cidr_blocks = ["anywhere"]                          # refused: ec2.egress_cidr_blocks
            architecture       = "amd64"                               # refused: ec2.architecture
            instance_types     = ["large"]                             # refused: ec2.instance_types must list
            spot               = "true"                                # refused: ec2.spot
            setup_script       = format("%8192s", "é")                 # refused: ec2.setup_script
            ami                = { ssm_parameter = { arn = "ami-1" } } # refused: ec2.ami.ssm_parameter.arn
            volume             = { size = 4 }                          # refused: ec2.volume.size
          }
        }
      }

      wide = {
        compute_provider = {
          ec2 = {
            vpc_id         = "vpc-1"
            subnet_ids     = formatlist("subnet-%d", range(151)) # refused: ec2: instance_types times subnet_ids
            instance_types = ["m6i.large", "m7g.large"]          # refused: ec2.instance_types must all be
          }
        }
      }

      microvms = {
        compute_provider = {
          microvm = {
            memory           = 3000                # refused: microvm.memory
            image            = { arn = "runner" }  # refused: microvm.image.arn
            egress_connector = { arn = "private" } # refused: microvm.egress_connector.arn
          }
        }
      }
    }
  }
}
