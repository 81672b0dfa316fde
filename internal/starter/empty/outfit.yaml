outfit: 1
name: PROJECT_NAME

gate:
  advisories: [./advisories]   # see advisories/README.md
  reject_at_or_above: high

# Each module is a folder: modules/NAME/module.yaml.
nodes:
  # web1:
  #   ssh: admin@web1.example.com
  #   modules: [web]
