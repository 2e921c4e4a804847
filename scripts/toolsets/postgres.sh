# PostgreSQL refuses to run as root, so root's copy goes where another user can read it.
[ "$(id -u)" -ne 0 ] || conda_home=/var/cache/corbel-dev
conda_tools "postgresql=18.6" postgres initdb psql pg_dump
