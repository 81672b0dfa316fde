# The quick start. `outfit apply` composes an image, scans it, and installs and runs the
# program in it under ./node. Then try:
#   - changing the greeting below, and running `outfit plan`;
#   - editing node/etc/hello.conf, and running `outfit status`;
#   - setting Version to 1.0.0 in modules/hello/image/var/lib/dpkg/status, which a sample
#     advisory covers, and running `outfit apply`.
outfit: 1
name: NEW_NAME

# Who can open escrowed secrets and sign certificates: age or SSH public keys.
admins: [NEW_ADMIN]

# These samples cover no real image. Before you add one, remove `gate` and the hello module,
# and Outfit uses OSV's public feeds.
gate:
  advisories: [./advisories]   # samples, not real advisories
  max_advisory_age: off        # only because the samples never change

settings:
  hello: {greeting: Hello}

nodes:
  here:
    local: true
    root: ./node               # every path on this node lies under it
    modules: [hello]
