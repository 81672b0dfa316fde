name: NEW_NAME
version: 0.1.0
description: What it installs, in one line

# dependencies: {base: ^1.0}   # modules that are installed before it, on the same node
# provides: [database]         # beside its own name
# requires: [mail]             # answered on any node

settings:
  greeting: Hello              # null would mean that the project must set it

# images: {server: "nginx:stable"}

install:
  - {id: config, type: file, path: /etc/NEW_NAME/NEW_NAME.conf, source: files/config, template: true}
  # With a port and a check, a container is updated without downtime.
  # - {id: server, type: container, image: server, ports: ["80"], ready: {http: "http://127.0.0.1:${port:80}/"}, restart_on: [config]}
