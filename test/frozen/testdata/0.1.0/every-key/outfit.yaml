# Its hosts and servers don't exist, so it is only checked and rendered.
outfit: 1
name: every-key
x-note: ignored
repositories:
  - name: registry
    type: core
    enabled: false
    priority: 90
    cache_ttl: 10m
    source:
      type: oci
      oci:
        registry: registry.example
        namespace: modules
        auth_token_path: ~/.token
        tls_enabled: true
        insecure_skip_verify: false
        media_type: application/vnd.outfit.module.v1.tar+gzip
        platform: linux/amd64
  - name: git-branch
    type: platform
    enabled: false
    source: {type: gitea, gitea: {url: "https://git.example", organization: shop, auth_token_path: ~/.token, use_ssh: false, branch: main, tls_enabled: true}}
  - {name: git-tag, enabled: false, version: v3, source: {type: gitea, gitea: {url: "ssh://git@git.example:2222", organization: shop}}}
  - {name: header, enabled: false, source: {type: http, http: {url: "https://modules.example", auth_header: "X-Key: ${env:KEY}", tls_enabled: true}}}
  - name: login
    type: extensions
    enabled: false
    source: {type: http, http: {url: "https://modules.example", basic_auth: true, username: shop, password: "${env:PASSWORD}"}}
  - {name: folder, type: workspace, source: {type: local, local: {path: ./shared, watch: true}}}
modules: {server: ^1.2, client: ">=1, <3"}
resolution: {strategy: minimal, conflict_strategy: highest_priority, allow_prerelease: true, pin_versions: true, max_depth: 5}
registries:
  registry.example: {plain_http: true}
  private.example: {ca_file: ca.pem}
gate:
  advisories: [./advisories]
  max_advisory_age: "off"
  reject_at_or_above: medium
  only_fixable: false
  unrated: critical
  waivers:
    - {image: "server/*", id: CVE-2020-0001, package: stdlib, path: /usr/bin/tool, until: 2999-12-31, reason: made up}
    - {image: "*", package: libdemo, until: 2999-12-31, reason: made up}
    - {image: runner, id: unassessed, until: 2999-12-31, reason: made up}
images:
  plain: {from: "registry.example/base:1"}
  server/main: oci:./layout:1
  runner:
    matrix: {edition: [a, b]}
    tag: edition-${matrix:edition}
    platforms: [linux/amd64, linux/arm64]
    base: scratch
    copy:
      - {file: "dist/runner-${platform:os}-${platform:arch}", dest: /runner, mode: "0755", owner: 65532, group: 65532}
      - {image: "project:plain", src: /usr/lib/os-release, dest: /etc/}
      - {url: "https://downloads.example/${matrix:edition}.tar.gz", sha256: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef, src: tool, dest: /tool}
    links: {/run: runner}
    config: {entrypoint: [/runner], cmd: [serve], user: "65532", workdir: /data, env: {A: b}, labels: {a: b}, ports: [8080]}
    publish: [registry.example/runner]
records:
  mail: {provides: mail, serves: {url: "https://mail.example"}, manager: edge/keeper, escrow: true}
every_node: [overlay, firewall]
settings: {overlay: {network: 10.213.0.0/16, port: 51820, mtu: 1420}}
ssh_config: ./ssh_config
cluster:
  context: prod
  kubernetes: v1.34.3
  components:
    - {url: "https://downloads.example/kubeadm", hash: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", install_path: /usr/bin/kubeadm}
    - {url: "https://downloads.example/node.tgz", hash: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", install_path: /usr/bin, extract: true, architecture: arm64}
  image: {version: v2.3.0, reference: "registry.example/os:2.3.0", command: [bootc, switch]}
  budget: 2
  sans: [api.example]
  attestation: attestation.json
nodes:
  core:
    ssh: ssh://admin@core.example:2222
    address: 192.0.2.1
    site: paris
    hub: true
    modules: [server]
    settings: {server: {workers: 4}}
    exposure: {server: {5432: mesh}}
    ports: {server: {5432: 15432}}
    attestation: attestation.json
  edge:
    ssh: admin@edge.example
    address: 192.0.2.2
    site: lyon
    providers: {database: core/server}
    modules: [keeper, client, {name: second, module: client, login: second_login, providers: {database: core}}]
  here: {local: true, root: ./node}
admins: [age1a9lv5vkacpw8a7mvsrldanpln6l05slmg5vmtlff2vnwx5jlauusent5rz]
