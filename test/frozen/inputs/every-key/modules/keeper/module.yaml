name: keeper
version: 1.0.0
requires: [mail]
binds: {mail: /etc/keeper/mail.json}
secrets: {mail: /etc/keeper/mail.secret}
