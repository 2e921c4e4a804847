conda_tools "go-sops=3.13.1" sops
