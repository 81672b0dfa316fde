outfit: 1
name: site
ssh_config: ../ssh_config
gate: {advisories: [./advisories], max_advisory_age: "off"}
every_node: [overlay, firewall, site]
nodes:
  docker: {ssh: h200, site: lab, hub: true}
  podman: {ssh: h201, site: lab}
