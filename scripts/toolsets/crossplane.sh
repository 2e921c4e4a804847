# Crossplane's CLI and core, built from their modules: some minutes, so only `make conformance` asks for them.
export GOTOOLCHAIN=go1.27.3
go_tool crossplane github.com/crossplane/cli/v2/cmd/crossplane@v2.5.0 -gcflags='all=-N -l -dwarf=false' &&
  go_tool crossplane-core github.com/crossplane/crossplane/v2/cmd/crossplane@v2.4.3 -gcflags='all=-N -l -dwarf=false'
