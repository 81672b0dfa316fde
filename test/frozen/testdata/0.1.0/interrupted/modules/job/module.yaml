name: job
version: 1.0.0
retry_count: 0
settings: {edition: null}
install:
  - {id: conf, type: file, path: /conf, content: "${setting:edition}"}
  # The file `fuse` kills the Outfit that runs this, and the file `ill` fails all but the first edition.
  - id: reload
    type: run
    restart_on: [conf]
    command: if test -e fuse; then rm fuse; kill -9 $PPID; exit 1; fi; cp conf loaded; test ! -e ill || grep -q first loaded
  - {id: last, type: file, path: /last, content: "${setting:edition}"}
