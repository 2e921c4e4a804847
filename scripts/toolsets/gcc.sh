# The C compiler that Go's race detector needs: the one on PATH, else Debian's.
command -v gcc >/dev/null || debian_packages gcc libc6-dev
