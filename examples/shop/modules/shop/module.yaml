name: shop
version: 1.0.0
description: A web page that counts its visits in a database

requires: [database, route]
settings: {host: null}
timeout: 90
# It has psql and Perl, so the example needs no build.
images: {app: "docker.io/library/postgres:17"}

listens: [{port: 8080, from: providers}]
contributes: {route: {host: "${setting:host}", port: "${port:8080}"}}
binds: {database: "/etc/outfit/${module:name}/database.json"}
certificate: {authority: "/etc/outfit/${module:name}/ca.crt"}

install:
  - {id: program, type: file, path: "/etc/outfit/${module:name}/shop.pl", source: shop.pl}
  - {id: password, type: file, path: "/etc/outfit/${module:name}/pgpass", content: "*:*:*:*:${secret:database}\n", owner: 65534}
  - id: app
    type: container
    image: app
    entrypoint: [perl, /app/shop.pl]
    user: "65534"
    init: true
    env:
      PGHOST: ${bound:database:at}
      PGPORT: ${bound:database:port}
      PGUSER: ${bound:database:as}
      PGDATABASE: ${bound:database:as}
      PGPASSFILE: /app/pgpass
      PGSSLMODE: verify-full
      PGSSLROOTCERT: /app/ca.crt
      PGCONNECT_TIMEOUT: 5
    ports: ["8080"]
    update: start-first    # it keeps nothing in the volume that PostgreSQL's image declares
    volumes: ["/etc/outfit/${module:name}:/app:ro,z"]
    ready: {command: [psql, --command, "create table if not exists visits (at timestamptz default now())"]}
    restart_on: [program]
