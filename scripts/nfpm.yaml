# The .deb and the .rpm. scripts/dist runs nfpm on this in the folder that becomes the archive.
name: corbel
version: ${PACKAGE_VERSION}
arch: ${PACKAGE_ARCH}
platform: linux
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
umask: 0o022
description: |-
  One plan and one apply for all your infrastructure
  corbel runs Terraform, CloudFormation, Pulumi, kops, Kubernetes, SSH steps,
  compositions and commands as one graph of stacks that read each other's outputs.
suggests: [git]
contents:
  - {src: corbel, dst: /usr/bin/corbel}
  - {src: "man/*.1.gz", dst: /usr/share/man/man1/}
  - {src: completions/corbel.bash, dst: /usr/share/bash-completion/completions/corbel}
  - {src: completions/corbel.fish, dst: /usr/share/fish/vendor_completions.d/corbel.fish}
  - {src: completions/_corbel, dst: /usr/share/zsh/vendor-completions/_corbel, packager: deb}
  - {src: completions/_corbel, dst: /usr/share/zsh/site-functions/_corbel, packager: rpm}
  - {dst: /usr/share/doc/corbel, type: dir}
  - {src: README.md, dst: /usr/share/doc/corbel/README.md}
  - {src: docs, dst: /usr/share/doc/corbel/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/corbel/examples, type: tree}
  - {src: LICENSE, dst: /usr/share/doc/corbel/copyright, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/corbel/LICENSE, type: license, packager: rpm}
rpm:
  buildhost: corbel
