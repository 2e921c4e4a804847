# OpenTofu: from conda-forge, or built from its module where there is only Go.
conda_tools "opentofu=1.11.5" tofu || {
  go_tool_prepare='go mod edit -replace github.com/hashicorp/hcl/v2=github.com/opentofu/hcl/v2@v2.20.2-0.20251021132045-587d123c2828'
  go_tool tofu github.com/opentofu/opentofu/cmd/tofu@v1.12.6
}
