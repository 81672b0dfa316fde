name: firewall
version: 1.0.0
description: Closes all inbound traffic but SSH and what modules listen for
tags: [network, nftables]
filtering: {into: /etc/outfit/firewall.nft}
