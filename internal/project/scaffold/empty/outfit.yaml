outfit: 1
name: NEW_NAME

# Who can open escrowed secrets and sign certificates: age or SSH public keys.
admins: [NEW_ADMIN]

# Images are scanned against OSV's public feeds, which are downloaded as needed.
gate:
  reject_at_or_above: high

# Each module is a folder: modules/NAME/module.yaml.
nodes:
  # web1:
  #   ssh: admin@web1.example.com
  #   modules: [web]
