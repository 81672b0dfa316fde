name: hello
version: 1.0.0

settings: {audience: null}

images:
  app:
    base: scratch
    copy: [{file: ../../dist/hello, dest: /hello, mode: "0755"}]
    config: {entrypoint: [/hello]}

install:
  - {id: program, type: extract, image: app, src: /hello, path: /usr/local/bin/hello}
  - id: greet
    type: run
    command: usr/local/bin/hello ${setting:audience} > greeting.txt
    restart_on: [program]
