name: redis
version: 1.2.0
description: Redis, with a user and a prefix of keys for each consumer
tags: [key-value]
provides: [cache]

settings:
  maxmemory: 256mb
  maxmemory_policy: noeviction
  appendonly: "yes"
  allow_scan: false    # Redis limits neither SCAN nor CLIENT TRACKING to a user's own keys
images: {server: "docker.io/library/redis:8"}

listens: [{port: 6379, from: consumers}]
serves: {cache: {engine: redis}}
accepts:
  cache:
    prefix: {pattern: '[\w.:/-]+', expects: "letters, digits and _ . : / -"}
grants: {cache: "/etc/outfit/${module:name}/grants"}
receives: {cache: "/etc/outfit/${module:name}/consumers.json"}
own_secrets: {admin: "/etc/outfit/${module:name}/admin.secret"}

install:
  - {id: script, type: file, path: "/etc/outfit/${module:name}/users.sh", source: users.sh, template: go}
  - id: server
    type: container
    image: server
    entrypoint: [sh, /etc/outfit/users.sh, start]
    command:
      - --appendonly
      - ${setting:appendonly}
      - --maxmemory
      - ${setting:maxmemory}
      - --maxmemory-policy
      - ${setting:maxmemory_policy}
    ports: ["6379"]
    # The whole folder is mounted, so that a new consumer restarts nothing.
    volumes: ["/etc/outfit/${module:name}:/etc/outfit:ro,z", "data:/data"]
    update: stop-first    # two servers would ruin the data
    stop_timeout: 60
    ready: {command: [sh, /etc/outfit/users.sh, ping]}
    restart_on: [own-secret-admin]    # the new password couldn't log in to set itself
  - id: users
    type: run
    container: server
    command: [sh, /etc/outfit/users.sh, sync]
    restart_on: [script, received-cache]

backup:
  dump: {container: server, command: [sh, /etc/outfit/users.sh, dump]}
  restore: {container: server, command: [sh, /etc/outfit/users.sh, restore], offline: true}
  verify: {container: server, command: [sh, /etc/outfit/users.sh, ping]}
