# The browser that the web UI is tested in: the one on PATH, else Debian's.
command -v chromium >/dev/null || debian_packages chromium fonts-dejavu-core
