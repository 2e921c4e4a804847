conda_tools "terraform=1.15.5" terraform
