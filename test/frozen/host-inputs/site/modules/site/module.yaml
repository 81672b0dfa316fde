name: site
version: 1.0.0
# The image has no program, and borrows the host's.
images: {box: "oci:../../box:1"}
own_secrets: {token: {}}
listens: [{port: 80, from: mesh}]
install:
  - {id: issue, type: file, path: /etc/issue, content: "managed\n"}
  - {id: token, type: file, path: /srv/site/token, content: "${secret:token}"}
  - {id: ssh, type: service, name: ssh}
  - id: idle
    type: service
    name: idle
    unit: |
      [Service]
      ExecStart=/bin/sleep infinity
  - id: server
    type: container
    image: box
    command: [/busybox, httpd, -f, -h, /data]
    ports: ["80"]
    volumes: ["/bin/busybox:/busybox:ro", "named:/data/named"]
    stop_timeout: 0
