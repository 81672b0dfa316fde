#!/bin/bash
# Builds a release's archives and packages, with both agents embedded. `make dist` runs it. It needs GNU tar.
#
#   PLATFORMS  default: Linux and macOS, each on amd64 and arm64
#   DIST       where they go; default: dist
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

mkdir -p "${DIST:=dist}"
out=$(cd "$DIST" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0
# With this, the same commit gives the same files.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}

# An overlay puts the agents where they are embedded from, so the checkout stays as it is.
overlay=
for arch in amd64 arm64; do
	GOOS=linux GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$work/linux-$arch" ./cmd/outfit-agent
	gzip -9n "$work/linux-$arch"
	overlay+="${overlay:+, }\"internal/fleet/ssh/embedded/linux-$arch.gz\": \"$work/linux-$arch.gz\""
done
echo "{\"Replace\": {$overlay}}" >"$work/overlay.json"

go build -trimpath -o "$work/outfit" ./cmd/outfit
version=$("$work/outfit" --version | awk '{print $NF}')

# The licences of the libraries that are linked in ask to travel with the program.
licences() {
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/outfit | LC_ALL=C sort -u | while read -r module folder; do
		for file in "$folder"/{LICEN[CS]E,COPYING,NOTICE}*; do
			[ ! -f "$file" ] || { printf '\n==== %s: %s\n\n' "$module" "${file##*/}" && cat "$file"; }
		done
	done
}

made=()
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	name=outfit_${version}_${os}_$arch
	tree=$work/$name
	mkdir -p "$tree/completions"
	echo "building $name" >&2
	GOOS=$os GOARCH=$arch go build -trimpath -overlay "$work/overlay.json" -ldflags='-s -w' -o "$tree/outfit" ./cmd/outfit
	GOOS=$os GOARCH=$arch licences >"$tree/THIRD-PARTY"
	mkdir "$tree/manual"
	# With all that the manual links to, and nothing that trying an example has left in it.
	tar -c --exclude=.outfit --exclude=outfit.state --exclude=outfit.lock --exclude=dist README.md CONTRIBUTING.md LICENSE docs examples catalogue schemas deploy/chart |
		tar -x --no-same-permissions -C "$tree/manual"
	cp LICENSE "$tree"
	for shell in bash zsh fish; do
		"$work/outfit" completion $shell >"$tree/completions/outfit.$shell"
	done
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" | gzip -n >"$out/$name.tar.gz"
	made+=("$name.tar.gz")
	[ "$os" = linux ] || continue
	for packager in deb rpm; do
		(root=$PWD && cd "$tree" && ARCH=$arch VERSION=$version "$root/scripts/tool.sh" nfpm package --config "$root/deploy/nfpm.yaml" \
			--packager $packager --target "$out/$name.$packager" >/dev/null)
		made+=("$name.$packager")
	done
done
cd "$out"
sha256sum "${made[@]}" | tee SHA256SUMS
