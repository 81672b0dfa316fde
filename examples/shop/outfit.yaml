# Three machines: a database, three copies of an app, and a proxy in front. Point `ssh` at your
# own, which need Docker or Podman, nftables and wireguard-tools, and run `outfit apply`.
# No password, port or firewall rule is written anywhere.
outfit: 1
name: shop

every_node: [overlay, firewall]

settings:
  proxy: {https: "off"}    # remove this once the hosts below are real, and point at edge
  shop: {host: shop.example.com}
  outlet: {host: outlet.example.com}
  reports: {host: reports.example.com}

nodes:
  edge:
    ssh: edge.example.com
    site: paris
    hub: true
    modules: [proxy]
  db1:
    ssh: db1.example.com
    site: paris
    modules:
      - postgres
      - {name: reports, module: shop}
  web1:                    # at another site, so it reaches db1 through the hub
    ssh: web1.example.com
    site: lyon
    modules:
      - shop
      - {name: outlet, module: shop}
