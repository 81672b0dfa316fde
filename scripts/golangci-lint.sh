#!/bin/sh
# Runs the pinned golangci-lint, and installs it into the user's cache first if need be.
set -eu

version=2.12.2
home=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools/golangci-lint-$version

# Its cache has the paths of the checkout that filled it, so each checkout gets its own.
export GOLANGCI_LINT_CACHE="${GOLANGCI_LINT_CACHE:-$home-cache/$(pwd -P | cksum | cut -d' ' -f1)}"

if golangci-lint version --short 2>/dev/null | grep -qx "$version"; then
	exec golangci-lint "$@"
fi
if [ ! -x "$home/bin/golangci-lint" ]; then
	echo "installing golangci-lint $version" >&2
	rm -rf "$home"
	# conda-forge's build takes seconds, and one from source some minutes.
	if ! command -v micromamba >/dev/null || ! micromamba create --quiet --yes --prefix "$home" --channel conda-forge "golangci-lint=$version" >&2; then
		GOBIN=$home/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
exec "$home/bin/golangci-lint" "$@"
