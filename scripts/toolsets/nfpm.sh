# nfpm, which makes the .deb and the .rpm. Neither Debian 12 nor conda-forge has it.
go_tool nfpm github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2 -ldflags '-s -w'
