#!/bin/sh
# Stands in for a real migration. corbel masks the password that it prints.
set -eu
echo "connecting to $DB_HOST with the password $DB_PASSWORD"
echo "allowing connections from $ALLOW_FROM"
echo '{"schema_version": 3}' > "$CORBEL_OUTPUTS"
