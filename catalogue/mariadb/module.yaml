name: mariadb
version: 1.0.0
description: MariaDB, with a user and a database for each consumer
tags: [sql, mysql]
provides: [database]

settings:
  max_connections: 151
  innodb_buffer_pool_size: 128M
images: {server: "docker.io/library/mariadb:11.8"}

listens: [{port: 3306, from: consumers}]
serves: {database: {engine: mariadb}}
accepts: {database: {}}    # a consumer gets a database of its login's name, and has nothing to ask for
grants: {database: "/etc/outfit/${module:name}/grants"}
receives: {database: "/etc/outfit/${module:name}/consumers.json"}

install:
  - {id: script, type: file, path: "/etc/outfit/${module:name}/server.sh", source: server.sh, template: go}
  - id: db
    type: container
    image: server
    entrypoint: [sh, /etc/outfit/server.sh, start]
    command:
      - --max-connections=${setting:max_connections}
      - --innodb-buffer-pool-size=${setting:innodb_buffer_pool_size}
    ports: ["3306"]
    # The whole folder is mounted, so that a new consumer restarts nothing.
    volumes: ["/etc/outfit/${module:name}:/etc/outfit:ro,z", "data:/var/lib/mysql"]
    update: stop-first    # two servers would ruin the data
    stop_timeout: 60
    ready: {command: [mariadb, --execute=DO 0]}
  - id: logins
    type: run
    container: db
    command: [sh, /etc/outfit/server.sh, sync]
    restart_on: [db, script, received-database]

backup:
  dump:
    container: db
    command: [mariadb-dump, --all-databases, --single-transaction, --routines, --events, --hex-blob, --max-allowed-packet=1G]
  restore: {container: db, command: [sh, /etc/outfit/server.sh, restore]}
  verify: {container: db, command: [mariadb-check, --all-databases, --silent]}
