# One small provider, which the tests serve from a mirror of their own.
conda_tools "terraform-provider-local=2.9.0" &&
  ln -sfn "$(find "$prefix" -type f -name 'terraform-provider-local*' -perm -u+x | head -n 1)" "$prefix/terraform-provider-local" &&
  link "$prefix" terraform-provider-local
