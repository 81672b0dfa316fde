name: proxy
version: 1.2.0
description: Caddy as a reverse proxy, with a route for each consumer
tags: [http, caddy]
provides: [route]

settings:
  https: acme           # acme, internal (Caddy's own authority) or off
  email: ""             # for the ACME account
  acme_directory: ""    # the URL of another ACME server than Caddy's public ones
  acme_ca: ""           # in PEM, the authority that signed that server's own certificate, if it is a private one
images: {server: "docker.io/library/caddy:2"}

listens: [{port: 80, from: anywhere}, {port: 443, from: anywhere}]
# The Caddyfile prints these values as they are, so no pattern may let in a space, a quote or a brace.
accepts:
  route:
    host:
      required: true
      list: true
      pattern: &host '[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*'
      expects: a host's name in lower case
    port: {required: true, type: port}
    path:
      pattern: '(/\.?[\w~@-][\w.~@-]*)*/?'
      expects: a path such as /api/v1, of letters, digits and _ . ~ @ -
    strip_path: {type: boolean}
    redirect_from: {list: true, pattern: *host, expects: a host's name in lower case}
    basic_auth:
      list: true
      expects: '{user: NAME, password: "${secret:NAME}"}'
      keys:
        user: {required: true, pattern: '\w[\w.@+-]{0,99}', expects: "a name of letters, digits and _ . @ + -"}
        password: {required: true, type: secret}
receives: {route: "/etc/outfit/${module:name}/routes.json"}
receives_secrets: {route: "/etc/outfit/${module:name}/passwords"}

install:
  - {id: acme-ca, type: file, path: "/etc/outfit/${module:name}/acme-ca.crt", content: "${setting:acme_ca}"}
  - {id: script, type: file, path: "/etc/outfit/${module:name}/prepare.sh", source: prepare.sh, template: go}
  - {id: hold-script, type: file, path: "/etc/outfit/${module:name}/hold.sh", source: hold.sh}
  - {id: config, type: file, path: "/etc/outfit/${module:name}/Caddyfile", source: Caddyfile, template: go}
  - id: server
    type: container
    image: server
    command: [caddy, run, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    network: host    # so that it sees its clients' own addresses, IPv6 too
    # The whole folder is mounted, so that a new route restarts nothing.
    volumes: ["/etc/outfit/${module:name}:/etc/caddy:ro,z", "data:/data", "config:/config"]
    ready: {tcp: "127.0.0.1:${port:80}"}
  - id: prepare
    type: run
    container: server
    command: [sh, /etc/caddy/prepare.sh]
    restart_on: &changes [acme-ca, script, config, server, received-secrets-route]
  - id: hold
    type: run
    command: [sh, "${node:root}/etc/outfit/${module:name}/hold.sh", start, "${module:name}", "${node:root}", "${port:80}, ${port:443}"]
    restart_on: *changes
  - id: reload
    type: run
    container: server
    # Without --force, a new acme_ca wouldn't count as a change.
    command: [caddy, reload, --force, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    restart_on: *changes
  - id: resume
    type: run
    command: [sh, "${node:root}/etc/outfit/${module:name}/hold.sh", end, "${module:name}", "${node:root}"]
    restart_on: *changes

# Caddy replaces its files whole, so a backup of its certificates needn't pause it.
backup:
  dump: {container: server, command: [tar, -C, /data, -cf, "-", .]}
  restore: {container: server, command: [tar, -C, /data, -xpf, "-"], offline: true}
  exclude: [config]
