outfit: 1
name: interrupted
settings: {job: {edition: second}}
nodes:
  one: {local: true, root: node, modules: [job]}
