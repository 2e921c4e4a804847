#!/bin/sh
# The secret is put together here, so that no source file holds it.
printf '{"token": "%s-%s"}' campaign s3cret-5e1f >"$CORBEL_OUTPUTS" || exit
exec ./once.sh "$WORLD" "$1" none
