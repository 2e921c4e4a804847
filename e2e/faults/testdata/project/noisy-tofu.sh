#!/bin/sh
# OpenTofu takes many minutes to pass on 1 GB from a provisioner, so the flood
# comes from a wrapper, on the same output.
[ "$1" != apply ] || "$PROJECT/once.sh" "$WORLD" provisioner-wrapper none
exec tofu "$@"
