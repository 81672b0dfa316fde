outfit: 1
name: interrupted
settings: {job: {edition: first}}
nodes:
  one: {local: true, root: node, modules: [job]}
