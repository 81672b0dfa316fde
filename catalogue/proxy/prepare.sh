#!/bin/sh
# Runs in the container. It writes what the Caddyfile imports from /config/outfit, and checks the whole.
set -eu
umask 077
next=/config/outfit.next
rm -rf $next
mkdir -p $next/streams

# Caddy before 2.7 lacks this option, and closes each WebSocket when it reloads.
option='stream_close_delay 24h'
printf ':1 {\nreverse_proxy :2 {\n%s\n}\n}\n' "$option" >$next/probe
if caddy adapt --config $next/probe --adapter caddyfile >/dev/null 2>&1; then
	echo "$option" >$next/streams/option
fi

# At Caddy's own cost, each wrong guess takes a second of the machine's time.
cost=
if caddy hash-password --help 2>&1 | grep -q -e --bcrypt-cost; then
	cost='--bcrypt-cost 10'
fi

# login FILE USER
login() {
	password=/etc/caddy/passwords/$1
	account=$next/logins/$1/$2/account
	[ ! -e "$account" ] || return 0
	size=$(wc -c <"$password")
	if [ "$size" -eq 0 ] || [ "$size" -gt 72 ] || [ "$(wc -l <"$password")" -ne 0 ]; then
		echo "the password of the user $2, ${1%.secret}, must be one line of up to 72 bytes" >&2
		exit 1
	fi
	hash=$({ cat "$password" && echo; } | caddy hash-password $cost)
	mkdir -p "${account%/*}"
	echo "$2 $hash" >"$account"
}
{{range sites "route"}}{{range .Routes}}{{range .Logins}}
{{- if eq .User "import"}}{{fail "Caddy reserves the word import; give basic_auth another user"}}{{end}}
login {{shell .Password}} {{shell .User}}
{{- end}}{{end}}{{end}}

rm -rf /config/outfit
mv $next /config/outfit
find /config/outfit -exec sync {} +
caddy validate --config /etc/caddy/Caddyfile --adapter caddyfile
