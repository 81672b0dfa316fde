module: 1
name: app
version: 1.0.0
requires: [database, mail]
contributes: {database: {schema: orders}}
binds: {database: /etc/app/database.json}
secrets: {database: /etc/app/database.secret, mail: /etc/app/mail.secret}
own_secrets: {licence: {supplied: true}}
settings: {edition: null}
images:
  tool:
    base: project:base
    copy: [{file: tool.txt, dest: /opt/tool/}]
    links: {/opt/tool/latest: tool.txt}
    config: {cmd: [serve]}
install:
  - {id: conf, type: file, path: /etc/app/app.conf, source: app.conf, template: true}
  - {id: licence, type: file, path: /etc/app/licence.secret, content: "${secret:licence}"}
  - {id: current, type: link, path: /etc/app/current, target: app.conf}
  - {id: tool, type: extract, image: tool, src: /opt/tool, path: /opt/tool}
  - {id: reload, type: run, command: cp etc/app/app.conf loaded, restart_on: [conf]}
phases: [{name: validate, command: test -s loaded}]
health_checks: [{command: test -s loaded}]
