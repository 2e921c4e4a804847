# The real kops, built from its module: some minutes, so only `make conformance` asks for it.
export GOTOOLCHAIN=go1.27.3
go_tool_prepare='go get github.com/linode/linodego/v2@v2.11.0'
go_tool kops k8s.io/kops/cmd/kops@v1.37.0 -gcflags='all=-N -l -dwarf=false'
