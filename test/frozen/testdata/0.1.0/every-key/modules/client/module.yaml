name: client
version: 2.0.0-rc.1
slug: cli
requires: [database]
optional: [metrics]
contributes: {database: {schema: orders}}
binds: {database: "/etc/${module:name}/database.json"}
secrets: {database: {path: "/etc/${module:name}/database.secret", mode: "0400"}}
install:
  - id: address
    type: file
    path: "/etc/${module:name}/address"
    content: "${node:root}${node:address} ${bound:database:as}@${bound:database:at}:${bound:database:port}"
