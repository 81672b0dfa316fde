#!/bin/bash
# Installs a recent Docker client with buildx and Compose into the user's cache if they are missing, and prints the
# folder that holds them. These releases still speak to the hosts' Docker 20.10.
set -euo pipefail

packages=(docker-cli=27.5.1 docker-buildx=0.17.0 docker-compose=2.39.2)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools
home=$cache/docker-$(sha256sum <<<"${packages[*]}" | cut -c1-12)

mkdir -p "$cache"
exec 9>"$cache/docker-lock"
flock 9
if [ ! -e "$home/complete" ]; then
	echo "lab: installing ${packages[*]}" >&2
	rm -rf "$home"
	micromamba create --quiet --yes --prefix "$home" --channel conda-forge "${packages[@]}" >&2
	touch "$home/complete"
fi
echo "$home/bin"
