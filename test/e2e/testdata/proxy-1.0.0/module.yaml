name: proxy
version: 1.0.0
description: Caddy as a reverse proxy, with a route for each consumer
tags: [http, caddy]
provides: [route]

settings:
  https: acme    # acme, internal (Caddy's own authority) or off
  email: ""      # for the ACME account
images: {server: "docker.io/library/caddy:2"}

listens: [{port: 80, from: anywhere}, {port: 443, from: anywhere}]
receives: {route: "/etc/outfit/${module:name}/routes.json"}

install:
  - {id: config, type: file, path: "/etc/outfit/${module:name}/Caddyfile", source: Caddyfile, template: go}
  - id: server
    type: container
    image: server
    command: [caddy, run, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    network: host    # so that it sees its clients' own addresses, IPv6 too
    # The whole folder is mounted, so that a new route restarts nothing.
    volumes: ["/etc/outfit/${module:name}:/etc/caddy:ro,z", "data:/data", "config:/config"]
    ready: {tcp: "127.0.0.1:${port:80}"}
  - id: reload
    type: run
    container: server
    command: [caddy, reload, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    restart_on: [config]
