# scripts/test-infra.sh appends this to every AWS test file, because OpenTofu cannot load mocks from
# a file. The partition is not `aws`, so that an ARN with a fixed one shows.
mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws-us-gov", dns_suffix = "amazonaws.com" }
  }

  mock_data "aws_region" {
    defaults = { region = "us-gov-west-1" }
  }

  mock_data "aws_caller_identity" {
    defaults = { account_id = "111111111111", arn = "arn:aws-us-gov:sts::111111111111:assumed-role/deployer/ann" }
  }

  mock_data "aws_default_tags" {
    defaults = { tags = { from-provider = "provider", over-provider = "provider" } }
  }

  # A mock renders no policy, so the tests read a document's `statement` blocks.
  mock_data "aws_iam_policy_document" {
    defaults = { json = "{\"Version\":\"2012-10-17\",\"Statement\":[]}" }
  }

  # The provider still checks its arguments, so what is passed on must have the right form.
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws-us-gov:iam::111111111111:role/mock" }
  }

  mock_resource "aws_iam_policy" {
    defaults = { arn = "arn:aws-us-gov:iam::111111111111:policy/mock" }
  }

  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws-us-gov:iam::111111111111:instance-profile/mock" }
  }

  mock_resource "aws_lambda_function" {
    defaults = { arn = "arn:aws-us-gov:lambda:us-gov-west-1:111111111111:function:mock" }
  }

  mock_resource "aws_lambda_invocation" {
    defaults = { result = "{\"version\":\"7\"}" }
  }

  mock_resource "aws_lambda_function_url" {
    defaults = { function_url = "https://function.example.com/" }
  }

  mock_resource "aws_cloudwatch_log_group" {
    defaults = { arn = "arn:aws-us-gov:logs:us-gov-west-1:111111111111:log-group:mock" }
  }

  mock_resource "aws_cloudwatch_event_rule" {
    defaults = { arn = "arn:aws-us-gov:events:us-gov-west-1:111111111111:rule/mock" }
  }

  mock_resource "aws_sqs_queue" {
    defaults = { arn = "arn:aws-us-gov:sqs:us-gov-west-1:111111111111:mock", url = "https://queue.example.com/mock" }
  }

  mock_resource "aws_s3_bucket" {
    defaults = { arn = "arn:aws-us-gov:s3:::bucket" }
  }

  mock_resource "aws_s3_object" {
    defaults = { version_id = "version-1" }
  }

  mock_resource "aws_security_group" {
    defaults = { id = "sg-0own" }
  }

  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0mock", latest_version = 7 }
  }

  mock_resource "aws_cloudformation_stack" {
    defaults = { outputs = { Arn = "arn:aws-us-gov:lambda:us-gov-west-1:111111111111:microvm-image:built", Version = "3.0" } }
  }
}
