# A key-value store, deployed as HBase and Storm are: one master that hands out the work, and workers
# that start after it, find it and report to it. The data is in a folder that all nodes share.
#
#   STORE_DIR=$(mktemp -d) clew service start examples/service/store/service.yaml
#   master=$(clew service endpoints store master http)
#   curl -L -X PUT -d blue http://$master/keys/colour && curl -L http://$master/keys/colour
name: store

x-program: &program
  memory: 128MB
  files: [store.py]
  ports: [http]
  ready:
    http: /ready

components:
  master:
    <<: *program
    command: [python3, store.py, master]
    replace: stop-first # Never two at once.
  worker:
    <<: *program
    count: 3
    after: [master]
    command: [python3, store.py, worker]
    env:
      STORE_DIR: # With no value, it takes that of whoever starts the service.
    spread: preferred
