module: 1
name: store
version: 1.0.0
provides: [database]
listens: [{port: 5432, from: consumers}]
serves: {database: {engine: plain}}
grants: {database: /etc/store/grants}
receives: {database: /etc/store/consumers.json}
own_secrets:
  admin: {path: /etc/store/admin.secret}
  session: {path: /etc/store/session.secret, shared: true}
  pepper: {path: /etc/store/pepper.secret, escrow: false}
certificate: {into: /etc/store/tls.crt, key: {path: /etc/store/tls.key}, authority: /etc/store/ca.crt}
install:
  - {id: data, type: directory, path: /srv/data, mode: "0750", keep: true}
  - {id: logins, type: run, command: ls etc/store/grants > logins, restart_on: [received-database]}
