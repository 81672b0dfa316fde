name: hello
version: 1.0.0
description: Installs a small program out of an image, and runs it

settings:
  greeting: null               # the project must set it

images:
  app:
    base: scratch
    copy: [{file: image, dest: /}]

install:
  - {id: program, type: extract, image: app, src: /usr/bin/hello, path: /usr/local/bin/hello}
  - id: config
    type: file
    path: /etc/hello.conf
    content: |
      ${setting:greeting} from ${node:name}
  - id: greet
    type: run                  # runs in the node's root
    command: usr/local/bin/hello etc/hello.conf > greeting.txt
    restart_on: [program, config]
