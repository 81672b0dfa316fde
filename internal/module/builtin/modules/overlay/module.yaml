name: overlay
version: 1.0.0
description: Joins the nodes with WireGuard, directly within a site and through hubs between sites
tags: [network, wireguard]
settings:
  network: 10.213.0.0/16
  port: 51820
  mtu: 1420
timeout: 120
computed: overlay
