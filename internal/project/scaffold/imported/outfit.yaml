outfit: 1
name: NEW_NAME

# Who can open escrowed secrets and sign certificates: age or SSH public keys.
admins: [NEW_ADMIN]

# Images are scanned against OSV's public feeds, which are downloaded as needed.
gate:
  reject_at_or_above: high

nodes:
  NEW_NODE:
    ssh: NEW_DESTINATION
    modules: [NEW_NAME]
