# Python, against which the composition runtime is compared.
command -v python3 >/dev/null || conda_tools "python=3.12" python3
