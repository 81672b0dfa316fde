#!/bin/sh
# Runs in the container: server.sh start OPTION... | sync | restore
# root has no password. It logs in only through the socket, as the container's own root.
set -eu

data=/var/lib/mysql/data

# consumer LOGIN GRANT prints the statements for one. A minted password is letters and digits.
consumer() {
	password=$(cat "/etc/outfit/grants/$2.secret")
	test -n "$password"
	# In a grant, an underscore would match any character.
	pattern=$(echo "$1" | sed 's/_/\\_/g')
	cat <<-END
		CREATE DATABASE IF NOT EXISTS \`$1\`;
		CREATE USER IF NOT EXISTS '$1'@'%' IDENTIFIED BY '$password';
		ALTER USER '$1'@'%' IDENTIFIED BY '$password' ACCOUNT UNLOCK;
		GRANT ALL ON \`$pattern\`.* TO '$1'@'%';
		GRANT outfit_consumers TO '$1'@'%';
	END
}

consumers() {
	# Its members are the users that this script manages.
	echo 'CREATE ROLE IF NOT EXISTS outfit_consumers;'
{{- range .given.database}}
{{- if matches "root|public|mysql|sys|(information|performance)_schema|outfit_consumers" .as}}
{{- fail "MariaDB reserves the name " .as "; give " .node "/" .from " another login"}}
{{- end}}
	consumer {{shell .as}} {{.node}}.{{.from}}
{{- end}}
}

withdrawn() {
	mariadb --batch --skip-column-names <<-'END'
		SELECT CONCAT('ALTER USER ', QUOTE(User), '@''%'' ACCOUNT LOCK; KILL USER ', QUOTE(User), ';') FROM mysql.roles_mapping
		WHERE Role = 'outfit_consumers' AND Host = '%' AND User NOT IN (''{{range .given.database}}, '{{.as}}'{{end}});
	END
}

case $1 in
start)
	shift
	install -d -o mysql -g mysql /run/mysqld /var/lib/mysql
	if [ ! -e "$data" ]; then # a kill must not leave half a new database in its place
		rm -rf "$data.new"
		mariadb-install-db --user=mysql --datadir="$data.new" --auth-root-authentication-method=socket --skip-test-db --skip-name-resolve
		mv "$data.new" "$data"
	fi
	exec mariadbd --user=mysql --datadir="$data" --bind-address='*' --skip-name-resolve "$@"
	;;
sync)
	mariadb-upgrade --silent
	statements=$(consumers && withdrawn)
	mariadb <<-END
		$statements
	END
	;;
restore)
	mariadb --execute='SET GLOBAL max_allowed_packet = 1073741824'
	exec mariadb --max-allowed-packet=1G
	;;
esac
