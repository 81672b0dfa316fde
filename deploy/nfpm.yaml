# The .deb and .rpm. scripts/dist.sh runs nfpm in the folder that it makes an archive of.
name: outfit
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The Outfit project
homepage: https://github.com/outfit/outfit
license: Apache-2.0
description: |
  Deploy software with every image pinned, scanned and admitted
  Outfit takes software from upstream registries to Linux machines and Kubernetes clusters.
recommends: [ca-certificates]
suggests: [git]
contents:
  - {src: outfit, dst: /usr/bin/outfit}
  - {src: LICENSE, dst: /usr/share/doc/outfit/copyright}
  - {src: THIRD-PARTY, dst: /usr/share/doc/outfit/THIRD-PARTY}
  - {src: manual, dst: /usr/share/doc/outfit/manual, type: tree}
  - {src: completions/outfit.bash, dst: /usr/share/bash-completion/completions/outfit}
  - {src: completions/outfit.fish, dst: /usr/share/fish/vendor_completions.d/outfit.fish}
  - {src: completions/outfit.zsh, dst: /usr/share/zsh/vendor-completions/_outfit, packager: deb}
  - {src: completions/outfit.zsh, dst: /usr/share/zsh/site-functions/_outfit, packager: rpm}
overrides:
  deb: {depends: [openssh-client]}
  rpm: {depends: [/usr/bin/ssh]}
rpm: {buildhost: localhost}
