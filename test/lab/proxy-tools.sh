#!/bin/bash
# Installs a current Caddy, and the ACME server Pebble with its DNS server, into the user's cache if they are
# missing, and prints the folder that holds them.
set -euo pipefail

caddy=caddy=2.11.2
pebble=github.com/letsencrypt/pebble/v2/cmd/...@v2.10.3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools
home=$cache/proxy-$(sha256sum <<<"$caddy $pebble" | cut -c1-12)

mkdir -p "$cache"
exec 9>"$cache/proxy-lock"
flock 9
if [ ! -e "$home/complete" ]; then
	echo "lab: installing $caddy $pebble" >&2
	rm -rf "$home"
	micromamba create --quiet --yes --prefix "$home" --channel conda-forge "$caddy" >&2
	CGO_ENABLED=0 GOBIN=$home/bin go install -trimpath "$pebble" >&2
	touch "$home/complete"
fi
echo "$home/bin"
