#!/bin/sh
# tool.sh NAME ARGUMENT... runs a pinned tool, and installs it into the user's cache first if need be.
set -eu

name=$1
shift
case $name in
golangci-lint) version=2.12.2 module=github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
actionlint) version=1.7.12 module=github.com/rhysd/actionlint/cmd/actionlint ;;
nfpm) version=2.48.0 module=github.com/goreleaser/nfpm/v2/cmd/nfpm ;;
*) echo "tool.sh: $name has no pin" >&2 && exit 2 ;;
esac
home=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools/$name-$version

# Its cache has the paths of the checkout that filled it, so each checkout gets its own.
if [ "$name" = golangci-lint ]; then
	export GOLANGCI_LINT_CACHE="${GOLANGCI_LINT_CACHE:-$home-cache/$(pwd -P | cksum | cut -d' ' -f1)}"
	if golangci-lint version --short 2>/dev/null | grep -qx "$version"; then
		exec golangci-lint "$@"
	fi
fi
if [ ! -x "$home/bin/$name" ]; then
	echo "installing $name $version" >&2
	rm -rf "$home"
	# conda-forge's build takes seconds, and one from source some minutes.
	if ! command -v micromamba >/dev/null || ! micromamba create --quiet --yes --prefix "$home" --channel conda-forge "$name=$version" >&2; then
		CGO_ENABLED=0 GOBIN=$home/bin go install -trimpath "$module@v$version"
	fi
fi
exec "$home/bin/$name" "$@"
