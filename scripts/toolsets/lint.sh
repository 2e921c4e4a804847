conda_tools "golangci-lint=2.12.2" golangci-lint
