outfit: 1
name: shop
repositories:
  - {name: web-server, source: {type: http, http: {url: "http://modules.example", tls_enabled: false}}}
  - {name: registry, priority: 50, source: {type: oci, oci: {registry: registry.example, namespace: modules, tls_enabled: false}}}
modules: {motd: ^1.0}
registries: {registry.example: {plain_http: true}}
gate:
  advisories: []
  max_advisory_age: "off"
  waivers: [{image: "*", id: CVE-2020-0002, until: 2999-12-31, reason: made up for a test}]
images:
  base: registry.example/base:1
  # Its only package is the one that its layer is charged with.
  library: {base: scratch, platforms: [linux/amd64], copy: [{image: "project:base", src: /usr/lib/libdemo.so, dest: /lib/}]}
records:
  mail-key: {provides: mail, serves: {url: "https://mail.example"}}
every_node: [motd]
settings: {app: {edition: second}}
nodes:
  db: {local: true, root: ../nodes/db, modules: [store]}
  web: {local: true, root: ../nodes/web, modules: [app]}
