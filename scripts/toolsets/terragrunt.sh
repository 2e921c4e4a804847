conda_tools "terragrunt=1.0.6" terragrunt
