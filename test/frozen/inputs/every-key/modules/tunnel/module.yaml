name: tunnel
version: 1.0.0
settings: {network: 10.214.0.0/16, port: 51821, mtu: 1420}
computed: overlay
filtering: {into: /etc/tunnel.nft}
