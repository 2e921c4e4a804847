# Stands in for a smoke test. It prints the secret, which corbel hides.
set -eu
echo "connecting to $DATABASE_URL"
printf '{"tested": %s, "url_checksum": "%s"}' "$(cat "$CORBEL_INPUTS")" "$(printf %s "$DATABASE_URL" | cksum)" >"$CORBEL_OUTPUTS"
