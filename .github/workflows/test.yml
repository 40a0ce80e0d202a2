name: Test

# It uses no secrets, so it also runs in a fork, and for a pull request from one.
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Allow user namespaces, which sandboxes need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Make room for the builds and tools
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      # The tests unpack Debian's packages. The container is privileged so that it can nest namespaces.
      - name: Run .ci/run on Debian
        run: |
          docker run --rm --init --privileged --volume "$PWD:/src:ro" rust:1.94.1-bookworm bash -ec '
            apt-get update -qq && apt-get install -qq --yes iproute2
            rustup component add clippy rustfmt
            cp -R /src /tfleet && /tfleet/.ci/run'
