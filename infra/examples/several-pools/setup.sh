#!/bin/bash
# Runs as root on each new runner, before the agent. Jobs can read it, so it holds no secret.
set -euo pipefail

dnf install --assumeyes --quiet jq make
