name: postgres
version: 1.2.0
description: PostgreSQL, with a role and a database for each consumer
tags: [sql]
provides: [database]

settings:
  max_connections: 100
  shared_buffers: 128MB
  uid: 999                # of the image's postgres user; it is 70 in the Alpine ones
images: {server: "docker.io/library/postgres:17"}

listens: [{port: 5432, from: consumers}]
serves: {database: {engine: postgres}}
accepts: {database: {}}    # a consumer gets a database of its login's name, and has nothing to ask for
grants: {database: "/etc/outfit/${module:name}/grants"}
receives: {database: "/etc/outfit/${module:name}/consumers.json"}
own_secrets: {admin: {path: "/etc/outfit/${module:name}/admin.secret", owner: "${setting:uid}"}}
certificate:
  into: /etc/outfit/${module:name}/tls.crt
  key: {path: "/etc/outfit/${module:name}/tls.key", owner: "${setting:uid}"}

install:
  - {id: hba, type: file, path: "/etc/outfit/${module:name}/pg_hba.conf", source: pg_hba.conf}
  - {id: script, type: file, path: "/etc/outfit/${module:name}/logins.sql", source: logins.sql, template: go}
  - id: db
    type: container
    image: server
    command:
      - postgres
      - --listen_addresses=*
      - --hba_file=/etc/outfit/pg_hba.conf
      - --max_connections=${setting:max_connections}
      - --shared_buffers=${setting:shared_buffers}
      - --ssl=on
      - --ssl_cert_file=/etc/outfit/tls.crt
      - --ssl_key_file=/etc/outfit/tls.key
    # The images' own place for data differs between their versions.
    env: {POSTGRES_PASSWORD_FILE: /etc/outfit/admin.secret, PGDATA: /var/lib/pgdata}
    ports: ["5432"]
    # The whole folder is mounted, so that a new consumer restarts nothing.
    volumes: ["/etc/outfit/${module:name}:/etc/outfit:ro,z", "data:/var/lib/pgdata"]
    shm_size: 256Mi
    update: stop-first    # two servers would ruin the data
    stop_timeout: 60
    ready: {command: pg_isready --host 127.0.0.1}
  - id: logins
    type: run
    container: db
    command: [psql, --no-psqlrc, --quiet, --username=postgres, --set=ON_ERROR_STOP=1, --file=/etc/outfit/logins.sql]
    restart_on: [db, hba, script, certificate, own-secret-admin, received-database]

backup:
  dump: {container: db, command: [pg_dumpall, --username=postgres]}
  restore:
    container: db
    # A new server has that role already, and any other error must fail the restore.
    command: >-
      sed '1,/^CREATE ROLE postgres;$/{/^CREATE ROLE postgres;$/d;}' |
      psql --no-psqlrc --quiet --username=postgres --set=ON_ERROR_STOP=1 --output=/dev/null
  verify: {container: db, command: [pg_dumpall, --username=postgres, --schema-only, --no-sync, --file=/dev/null]}
  compatible:
    container: db
    command: |
      [ -e "$PGDATA/PG_VERSION" ] || exit 0
      data=$(cat "$PGDATA/PG_VERSION")
      image=$(postgres --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
      [ "$data" = "$image" ] || { echo "the data is of PostgreSQL $data, and the image has $image"; exit 1; }
