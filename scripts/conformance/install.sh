#!/usr/bin/env bash
# Installs corbel in each way that docs/install.md gives, into a temporary folder,
# and has each copy run the quickstart there. It needs Linux and dpkg-deb.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
PATH=$(CI=true scripts/tools tofu):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=v0.0.1 module=$(go list -m) arch=$(go env GOARCH)

fail() { echo "install: $*" >&2; exit 1; }

# quickstart HOW PROGRAM EXAMPLES
quickstart() {
  local dir=$work/run-$1 program=$2
  mkdir -p "$dir/home" "$dir/providers"
  cp -R "$3/quickstart" "$dir"
  echo "provider_installation { filesystem_mirror { path = \"$dir/providers\" } }" >"$dir/offline.tfrc"
  run() { (cd "$dir/quickstart" && env -i PATH="$PATH" HOME="$dir/home" CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE="$dir/offline.tfrc" "$program" "$@"); }
  [[ $(run version) == "corbel $version "* ]] || fail "$1 gives $(run version)"
  run apply --yes | tail -n 1 | grep ' 6 applied' || fail "$1 does not apply the quickstart"
  run plan --detailed-exitcode | tail -n 1
  run destroy --yes | tail -n 1 | grep ' 6 destroyed' || fail "$1 does not destroy the quickstart"
  echo "install: $1 runs the quickstart"
}

DIST=$work/dist scripts/dist $version "linux/$arch" >/dev/null
(cd "$work/dist" && sha256sum -c SHA256SUMS)
[ "$(wc -l <"$work/dist/SHA256SUMS")" -eq 3 ] || fail "there should be an archive, a .deb and an .rpm"

tar -xzf "$work"/dist/*.tar.gz -C "$work"
quickstart archive "$work"/corbel_*/corbel "$work"/corbel_*/examples

dpkg-deb -x "$work"/dist/*.deb "$work/deb"
share=$work/deb/usr/share
quickstart deb "$work/deb/usr/bin/corbel" "$share/doc/corbel/examples"
bash -c ". '$share/bash-completion/completions/corbel' && complete -p corbel" >/dev/null || fail "bash's completion does not load"
for page in "$share"/man/man1/corbel{,-apply}.1.gz "$share/zsh/vendor-completions/_corbel" "$share/fish/vendor_completions.d/corbel.fish"; do
  [ -s "$page" ] || fail "the .deb lacks $page"
done

# git takes the module's URL for that of a local clone, and may use no network. The
# module cache is a new one, filled from the usual one, so that no made-up version stays there.
git clone -q --bare . "$work/corbel.git"
git -C "$work/corbel.git" tag -f $version HEAD >/dev/null
proxy=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
(
  cd "$work"
  export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$work/corbel.git.insteadOf GIT_CONFIG_VALUE_0=https://$module
  CGO_ENABLED=0 GOPRIVATE=$module GOSUMDB=off GOPROXY=$proxy GOMODCACHE=$work/modules GOBIN=$work/bin \
    go install -trimpath -modcacherw "$module/cmd/corbel@$version" 2> >(grep -v '^go: downloading' >&2)
)
git archive HEAD examples | tar -x -C "$work"
quickstart go-install "$work/bin/corbel" "$work/examples"
