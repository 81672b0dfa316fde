#!/bin/sh
# Runs on the node: hold.sh start|end NAME ROOT PORTS
# When Caddy reloads, it closes each connection whose first request it hasn't read yet. So new connections are held
# back meanwhile: their first packet is dropped, and clients send that again a second later.
set -eu
table="inet outfit-hold-$2"
PATH=$PATH:/usr/sbin:/sbin

# A node with a root doesn't own the machine's firewall.
if [ -n "$3" ] || ! nft list tables >/dev/null 2>&1; then
	exit 0
fi
printf 'table %s\ndelete table %s\n' "$table" "$table" | nft -f -
[ "$1" = start ] || exit 0

# The timeout ends the hold even if the apply is killed.
nft -f - <<END
table $table {
	set ports { type inet_service; timeout 10s; elements = { $4 }; }
	chain input {
		type filter hook input priority 0;
		tcp dport @ports tcp flags & (syn | ack) == syn drop
	}
}
END
# For the connections that are already open to send their requests.
sleep 0.5
