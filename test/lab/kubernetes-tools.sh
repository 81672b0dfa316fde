#!/bin/bash
# Installs two releases of Kubernetes, etcd, Helm and Argo's command line into the user's cache if they are
# missing, and prints their folder. It has old/bin and new/bin, and all but Kubernetes is in the second.
set -euo pipefail

old=(kubernetes-server=1.33.4 kubernetes-client=1.33.4)
new=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd kubernetes-helm=4.2.0 argo-cli=4.0.4)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outfit-tools
home=$cache/kubernetes-$(sha256sum <<<"${old[*]} ${new[*]}" | cut -c1-12)

mkdir -p "$cache"
exec 9>"$cache/kubernetes-lock"
flock 9
if [ ! -e "$home/complete" ]; then
	echo "lab: installing ${old[*]} ${new[*]}" >&2
	rm -rf "$home"
	micromamba create --quiet --yes --prefix "$home/old" --channel conda-forge "${old[@]}" >&2
	micromamba create --quiet --yes --prefix "$home/new" --channel conda-forge "${new[@]}" >&2
	touch "$home/complete"
fi
echo "$home"
