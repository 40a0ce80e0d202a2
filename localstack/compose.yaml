# UNTESTED: this file has never been run. run.sh, which needs no Docker, is the tested way.
#
# It starts the two emulators and nothing else, which is enough to try `terraform apply` on infra/
# and to call the functions. What it lacks:
#
# - The shim. A launch only makes a record, so no runner ever starts and every job stays queued.
# - The mends in harness/emulators/. A second plan shows changes to the launch templates.
# - The deployment. Apply a root of your own, with alarms off, and the environment below.
# - Isolation. LocalStack calls its vendor, and it gets the Docker socket to run the functions.
#
#   export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 \
#     AWS_ENDPOINT_URL=http://127.0.0.1:4566 \
#     AWS_ENDPOINT_URL_S3_CONTROL=http://localhost.localstack.cloud:4566

name: tfleet

services:
  localstack:
    image: localstack/localstack:4.14.0
    ports:
      - 127.0.0.1:4566:4566
    environment:
      DISABLE_EVENTS: "1"
      SQS_ENDPOINT_STRATEGY: "off"
      S3_SKIP_SIGNATURE_VALIDATION: "0"
      LAMBDA_DOCKER_NETWORK: tfleet_default
      # LocalStack has no MicroVMs. Its image does have DynamoDB.
      LAMBDA_DOCKER_FLAGS: -e AWS_ENDPOINT_URL_LAMBDA_MICROVMS=http://ministack:4566
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock

  ministack:
    image: ministackorg/ministack:1.5.33
    ports:
      - 127.0.0.1:4567:4566
    environment:
      # It would refuse the role credentials that LocalStack issues.
      AUTH: "false"
