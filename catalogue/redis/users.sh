#!/bin/sh
# Runs in the container: users.sh start OPTION... | ping | sync | dump | restore
# Redis is only ever given the passwords' hashes.
set -eu

hash_of() {
	test -s "$1"
	sum=$(sha256sum <"$1")
	echo "#${sum%% *}"
}

consumer() {
	hash=$(hash_of "/etc/outfit/grants/$3.secret")
	echo "$1 reset on $hash ~$2* &$2* +@all -@admin -@dangerous -function +info
{{- if ne (print .settings.allow_scan) "true"}} -scan -randomkey -client|tracking -pubsub|channels -pubsub|shardchannels{{end}}"
}

consumers() {
	: # there may be none
{{- range $i, $consumer := .given.cache}}
{{- $prefix := or (index .values "prefix") (print .as ":")}}
{{- if eq .as "default"}}{{fail "the user default is the admin; give " .node "/" .from " another login"}}{{end}}
{{- if not (matches `[\w.:/-]+` $prefix)}}{{fail .node "/" .from " asks for the prefix " (json $prefix) ", which may hold only letters, digits and _ . : / -"}}{{end}}
{{- if index .values "prefix"}}{{$asker := .}}{{range $.given.cache}}
{{- if and (ne .as $asker.as) (not (index .values "prefix")) (or (matches (print $prefix ".*") (print .as ":")) (matches (print .as ":.*") $prefix))}}
{{- fail $asker.node "/" $asker.from " asks for the prefix " (json $prefix) ", which overlaps the keys of " .node "/" .from}}
{{- end}}{{end}}{{end}}
{{- /* Consumers may share a login, and Redis doesn't start with a user that is listed twice. */}}
{{- $first := true}}
{{- range slice $.given.cache 0 $i}}{{if eq .as $consumer.as}}{{$first = false}}
{{- if ne (print (or (index .values "prefix") (print .as ":"))) (print $prefix)}}
{{- fail .node "/" .from " and " $consumer.node "/" $consumer.from " share the login " .as ", so they must ask for the same prefix"}}
{{- end}}{{end}}{{end}}
{{- if $first}}
	consumer {{shell .as}} {{shell $prefix}} {{.node}}.{{.from}}
{{- end}}
{{- end}}
}

as_admin() { REDISCLI_AUTH=$(cat /etc/outfit/admin.secret) redis-cli -e "$@"; }

users=$(consumers)
case $1 in
start)
	shift
	admin=$(hash_of /etc/outfit/admin.secret)
	printf '%s\n' "default on $admin ~* &* +@all" "$users" | sed '/^$/d; s/^/user /' >/run/users.acl
	exec docker-entrypoint.sh redis-server --aclfile /run/users.acl "$@"
	;;
ping)
	[ "$(as_admin ping)" = PONG ]
	;;
sync)
	# One user at a time, since loading the whole list would close every connection.
	printf '%s\n' "$users" | while read -r user; do
		[ -z "$user" ] || [ "$(echo "ACL SETUSER $user" | as_admin)" = OK ]
	done
	present=$(as_admin ACL USERS)
	for user in $present; do
		printf '%s\n' default "$users" | cut -d' ' -f1 | grep -qxF "$user" || as_admin ACL DELUSER "$user"
	done
	;;
dump)
	# Without a disk, the stream ends in a mark that is no part of the file.
	[ "$(as_admin CONFIG SET repl-diskless-sync no)" = OK ]
	as_admin --rdb -
	;;
restore)
	cat >dump.rdb
	redis-check-rdb dump.rdb
{{- if eq (print .settings.appendonly) "yes"}}
	mv dump.rdb appendonly.aof # Redis then reads only its log, and takes this for the start of one
{{- end}}
	chown redis ./*
	;;
esac
