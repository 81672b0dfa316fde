#!/bin/sh
# Builds the runner for each platform, as the version that outfit.yaml gives runner-bin as its tag.
set -eu
cd "$(dirname "$0")"
version=$(sed -n '/^  runner-bin:/,/tag:/s/^ *tag: *//p' outfit.yaml)
for arch in amd64 arm64; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -buildvcs=false -ldflags="-s -w -X main.version=$version" -o "dist/runner-$arch" .
done
