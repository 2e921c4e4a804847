# cfn-lint is not installed from here: conda-forge's builds (1.10.3, 1.46.0 and
# 1.47.1) fail to start. The tests take the one on PATH.
cfn-lint --version >/dev/null 2>&1 || { say "put a working cfn-lint on PATH"; false; }
