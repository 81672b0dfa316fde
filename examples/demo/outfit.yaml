outfit: 1
name: demo

gate:
  advisories: [./advisories]   # samples, not real advisories
  max_advisory_age: off        # only because the samples never change

nodes:
  here:
    local: true
    root: ./node
    modules: [hello]
    settings: {hello: {audience: world}}
