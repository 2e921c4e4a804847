#!/usr/bin/env bash
# Has the real `crossplane render` call `corbel function serve`, and builds the function's package.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
PATH=$(CI=true scripts/tools crossplane):$PATH
CI=true go test -tags conformance -count=1 -run CrossplaneConformance "$@" ./e2e
