# Pulumi and its YAML host, built without optimisation, which is much quicker.
quick='-gcflags=all=-N -l -dwarf=false'
go_tool pulumi github.com/pulumi/pulumi/pkg/v3/cmd/pulumi@v3.277.0 "$quick" \
  -ldflags '-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0' &&
  go_tool pulumi-language-yaml github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml@v1.36.0 "$quick" -ldflags '-s -w'
