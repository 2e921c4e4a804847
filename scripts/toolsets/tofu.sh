# OpenTofu: from conda-forge, else the one on PATH, else built from its module.
conda_tools "opentofu=1.11.5" tofu || command -v tofu >/dev/null || {
  go_tool_prepare='go mod edit -replace github.com/hashicorp/hcl/v2=github.com/opentofu/hcl/v2@v2.20.2-0.20251021132045-587d123c2828'
  go_tool tofu github.com/opentofu/opentofu/cmd/tofu@v1.12.6 '-gcflags=all=-N -l -dwarf=false' -ldflags '-s -w'
}
