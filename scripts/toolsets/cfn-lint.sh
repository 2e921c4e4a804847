conda_tools "cfn-lint=1.47.1" cfn-lint
