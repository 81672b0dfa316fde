#!/bin/bash
# Composes the operator's image with Outfit itself, and takes it through the gate. `make image` runs it.
#
#   PUBLISH        a repository to push it to, once it is admitted
#   ARCHITECTURES  default: this machine's
#   ADVISORIES     a folder, zip or URL of OSV records; default: OSV's public feeds
#   CA_BUNDLE      the authorities that the image trusts; default: this machine's
#   PLAIN_HTTP     set it if the registry of PUBLISH has no TLS
set -euo pipefail
cd "$(dirname "$0")/.."

project=bin/image
quoted() { printf "'%s'" "${1//\'/\'\'}"; }

platforms=()
for arch in ${ARCHITECTURES:-$(go env GOARCH)}; do
	platforms+=("linux/$arch")
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$project/$arch/" ./cmd/...
done
cp "${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}" "$project/ca-certificates.crt"
[[ ${ADVISORIES:-/} = /* || $ADVISORIES = *://* ]] || ADVISORIES=$PWD/$ADVISORIES

cat >"$project/outfit.yaml" <<END
outfit: 1
name: outfit
${ADVISORIES:+"gate: {advisories: [$(quoted "$ADVISORIES")]}"}
${PLAIN_HTTP:+"registries: {$(quoted "${PUBLISH%%/*}"): {plain_http: true}}"}
images:
  outfit:
    base: scratch
    tag: $(bin/outfit --version | awk '{print $NF}')
    platforms: [$(IFS=,; echo "${platforms[*]}")]
    copy:
      - {file: ca-certificates.crt, dest: /etc/ssl/certs/ca-certificates.crt, mode: "0644"}
      - {file: "\${platform:arch}", dest: /usr/local/bin}
    config: {entrypoint: [outfit-operator], user: "65532:65532", env: {PATH: /usr/local/bin}}
    ${PUBLISH:+"publish: [$(quoted "$PUBLISH")]"}
END
bin/outfit -C "$project" mirror ${PUBLISH:+--publish}
