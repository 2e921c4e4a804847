#!/usr/bin/env bash
# Runs the real kops against moto, and gives it every command line that corbel uses.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
PATH=$(CI=true scripts/tools kops moto):$PATH
CI=true go test -tags conformance -count=1 -run Conformance "$@" ./internal/engine/kops
