# Pulumi and its YAML host. Only Go's own library is optimised: the rest builds much
# quicker without, and each command spends most of its time deriving a key in there.
quick=('-gcflags=all=-N -l -dwarf=false' '-gcflags=std=-dwarf=false')
go_tool pulumi github.com/pulumi/pulumi/pkg/v3/cmd/pulumi@v3.277.0 "${quick[@]}" \
  -ldflags '-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0' &&
  go_tool pulumi-language-yaml github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml@v1.36.0 "${quick[@]}" -ldflags '-s -w'
