# Plans each merge request and applies the default branch on a tfleet server, so the pipeline holds
# no cloud credential. Copy it to .gitlab-ci.yml; docs/guides/install.md lists its settings.
default:
  image: debian:bookworm-slim
  before_script:
    - apt-get update && apt-get install --yes ca-certificates curl git jq
    - curl --fail --location --max-time 300 "$TFLEET_ARCHIVE" | tar -xz --strip-components=1 -C /usr/local

plan:
  stage: build
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    TFLEET_TOKEN: $TFLEET_PLANNER_TOKEN
  script:
    - |
      tfleet plan envs/prod --workspace prod --json >/tmp/plan.json
      job=$(jq --raw-output .id /tmp/plan.json)
      echo "JOB=$job" >plan.env
      echo "Review the plan at $TFLEET_URL/ui/jobs/$job"
  artifacts:
    reports:
      dotenv: plan.env

apply:
  stage: deploy
  environment: production
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  variables:
    TFLEET_TOKEN: $TFLEET_APPLIER_TOKEN
  script:
    - |
      tfleet apply --plan "$JOB"
