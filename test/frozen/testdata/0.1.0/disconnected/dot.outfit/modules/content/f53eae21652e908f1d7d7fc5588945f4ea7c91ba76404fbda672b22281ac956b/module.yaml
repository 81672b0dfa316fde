name: motd
version: 1.1.0
description: Greets whoever logs in
dependencies: {issue: ^2}
install: [{id: text, type: file, path: /etc/motd, source: motd.txt}]
