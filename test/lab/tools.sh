#!/bin/bash
# Installs the pinned scanners and peers into the user's cache if they are missing, and
# prints the folder that holds them.
set -euo pipefail

packages=(trivy=0.70.0 grype=0.110.0 osv-scanner=2.2.2 cosign=3.0.4 crane=0.21.6 gitea=1.25.5 opentofu=1.11.5 restic=0.18.1 seaweedfs=4.18)
modules=(
	github.com/regclient/regclient/cmd/regsync@v0.12.0
	golang.org/x/vuln/cmd/govulncheck@v1.10.0
	github.com/opencontainers/distribution-spec/conformance@v0.0.0-20260831232431-97274622c111
)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools
home=$cache/lab-$(sha256sum <<<"${packages[*]} ${modules[*]}" | cut -c1-12)

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [ ! -e "$home/complete" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "lab: install micromamba, which fetches these from conda-forge: ${packages[*]}" >&2
		exit 1
	fi
	echo "lab: installing ${packages[*]} ${modules[*]}" >&2
	rm -rf "$home"
	micromamba create --quiet --yes --prefix "$home" --channel conda-forge "${packages[@]}" >&2
	for module in "${modules[@]}"; do
		CGO_ENABLED=0 GOBIN=$home/bin go install -trimpath "$module" >&2
	done
	touch "$home/complete"
fi
echo "$home/bin"
