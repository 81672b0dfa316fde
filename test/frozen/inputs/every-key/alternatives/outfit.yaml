# The keys that exclude some of ../outfit.yaml, or that rendering can't have without a server.
outfit: 1
name: alternatives
gate:
  registry: private.example/shop
  scanner: trivy
  scan_timeout: 5m
  advisories: ["https://osv.example/mirror"]
  max_advisory_age: 7d
  signatures: [{image: "server/*", key: cosign.pub}]
cluster:
  kubernetes: v1.34.3
  releases: https://downloads.example/release
  image: {version: stream/stable/v2.3.0, catalogue: "https://images.example", provider: qemu, variant: qemu-vtpm, region: north}
