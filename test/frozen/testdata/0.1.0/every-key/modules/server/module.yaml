module: 1
name: server
version: 1.2.0
type: taskserv
description: Has most keys
author: Nobody
license: Apache-2.0
homepage: https://server.example
repository: https://git.example/shop/server.git
tags: [database]
min_provisioning_version: 0.1.0
dependencies: {base: ^1.0}
provides: [database]
conflicts: [other]
resources: {cpu: 100m, memory: 128Mi, disk: 1Gi, network: true, privileged: true}
os_support: [linux]
arch_support: [amd64, arm64]
platforms: [linux/amd64]
k8s_versions: [">=1.30"]
settings: {workers: 2}
images: {main: "registry.example/base:1"}
timeout: 10m
retry_count: 2
revert: false
listens: [{port: 5432, protocol: tcp, from: consumers}, {port: 53, protocol: udp, from: [10.0.0.0/8]}]
serves: {database: {engine: plain, port: 5432}}
grants: {database: {path: /etc/server/grants, owner: 999, group: 999, mode: "0640"}}
receives: {database: /etc/server/consumers.json}
login_limit: 63
own_secrets: {admin: {path: /etc/server/admin, owner: 999, group: 999, mode: "0400", shared: true, supplied: false, escrow: true}}
accesses: [{path: /srv, mode: write}]
certificate: {into: /etc/server/tls.crt, key: {path: /etc/server/tls.key, owner: 999}, authority: /etc/server/ca.crt}
install:
  - {id: conf, type: file, path: /etc/server/conf, source: conf.tmpl, template: go, mode: "0640", owner: root, group: adm}
  - {id: data, type: directory, path: /srv/server, mode: "0700", owner: 999, group: 999, keep: true}
  - {id: current, type: link, path: /etc/server/current, target: conf}
  - {id: release, type: extract, image: main, src: /usr/lib/os-release, path: /opt/os-release}
  - {id: unit, type: service, name: helper, unit: "[Service]\nExecStart=/bin/sleep infinity\n", ready: {tcp: "127.0.0.1:9000"}, restart_on: [conf]}
  - id: main
    type: container
    image: main
    entrypoint: [/bin/server]
    command: [--workers, "${setting:workers}"]
    env: {NODE: "${node:name}"}
    labels: {tier: data}
    user: "999"
    workdir: /data
    ports: ["5432", "53/udp", "127.0.0.1:8080:80"]
    volumes: ["data:/data", "/etc/server:/etc/server:ro"]
    tmpfs: ["/tmp:size=1m"]
    devices: ["/dev/fuse:/dev/fuse:rwm"]
    hosts: ["other:192.0.2.9"]
    cap_add: [NET_ADMIN]
    cap_drop: [ALL]
    read_only: true
    init: true
    shm_size: 64Mi
    memory: 2g
    cpus: 1.5
    stop_timeout: 30s
    ready: {command: [/bin/ready]}
    restart_on: [conf, certificate]
  - {id: monitor, type: container, image: main, network: host, privileged: true, ready: {http: "http://127.0.0.1:9100/"}}
  - {id: inside, type: run, container: main, command: [/bin/migrate], user: "999", env: {ADMIN: "${secret:admin}"}, restart_on: [received-database]}
  - {id: aside, type: run, image: main, volumes: ["data:/data"], command: "echo ${module:name}"}
phases:
  - {name: pre-install, command: "true"}
  - {name: install, command: "true"}
  - {name: post-install, command: "true"}
  - {name: validate, command: [/bin/check], container: main, order: 1, parallel: true, required: false}
  - {name: cleanup, command: "true"}
readiness_probe: {tcp: "127.0.0.1:${port:5432}"}
health_checks:
  - {command: [/bin/ready], container: main, interval: 20, timeout: 5, retries: 2, success_threshold: 2, failure_threshold: 4}
