# Plans each pull request and applies main on a tfleet server, so the workflow holds no cloud
# credential. Copy it to .github/workflows/; docs/guides/install.md lists its settings.
name: Infrastructure

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  TFLEET_URL: ${{ vars.TFLEET_URL }}
  TFLEET_ARCHIVE: ${{ vars.TFLEET_ARCHIVE }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      job: ${{ steps.plan.outputs.job }}
    steps:
      - uses: actions/checkout@v5
      - &install
        run: |
          curl --fail --location --max-time 300 "$TFLEET_ARCHIVE" | tar -xz --strip-components=1 -C "$RUNNER_TEMP"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - id: plan
        env:
          TFLEET_TOKEN: ${{ secrets.TFLEET_PLANNER_TOKEN }}
        run: |
          tfleet plan envs/prod --workspace prod --json >"$RUNNER_TEMP/plan.json"
          job=$(jq --raw-output .id "$RUNNER_TEMP/plan.json")
          echo "job=$job" >>"$GITHUB_OUTPUT"
          echo "[Review the plan]($TFLEET_URL/ui/jobs/$job)" >>"$GITHUB_STEP_SUMMARY"

  apply:
    if: github.event_name == 'push'
    needs: plan
    runs-on: ubuntu-latest
    # Its required reviewers are the approval, and it alone has the applier's token.
    environment: production
    steps:
      - *install
      - env:
          TFLEET_TOKEN: ${{ secrets.TFLEET_APPLIER_TOKEN }}
          JOB: ${{ needs.plan.outputs.job }}
        run: |
          tfleet apply --plan "$JOB"
