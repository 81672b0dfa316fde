#!/bin/sh
# The main job with nothing but Go: build a program, compose an image of it, scan that,
# and apply it to a local node. It works on a copy, so the checkout stays clean.
set -eu

if [ "$(uname -s)" != Linux ]; then
	echo "demo: it runs a Linux program on this machine; elsewhere, try: outfit init --example" >&2
	exit 1
fi

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0 GOWORK=off

step() { printf '\n== %s\n' "$*"; }
build_with_greeting() {
	(cd app && go mod edit -require="example.com/greeting@$1" && go build -trimpath -buildvcs=false -o ../dist/hello .)
}

step "Building outfit"
(cd "$here/../.." && go build -trimpath -o "$work/outfit" ./cmd/outfit)
cp -R "$here" "$work/demo"
cd "$work/demo"

step "Building a small Go program with example.com/greeting v1.0.0"
echo "The advisories in this demo are samples that describe no real flaw. One covers that version."
build_with_greeting v1.0.0

step "outfit apply --yes"
status=0
../outfit apply --yes || status=$?
if [ "$status" -ne 3 ] || [ -e node ]; then
	echo "demo: expected exit code 3 and an untouched node, got $status" >&2
	exit 1
fi
echo "The gate refused it (exit code 3), and the node is untouched."

step "Building it again with the fixed v1.0.1"
build_with_greeting v1.0.1

step "outfit apply --yes"
../outfit apply --yes

step "What the program printed when the node ran it"
cat node/greeting.txt

step "outfit status --check"
../outfit status --check

step "outfit plan --check"
../outfit plan --check
