# A web server, which goes on answering while it is scaled and upgraded.
#
#   clew service start examples/service/web/service.yaml
#   curl http://$(clew service endpoints web server http | head -1)/
name: web
components:
  server:
    count: 2
    memory: 128MB
    files: [server.py]
    command: [python3, server.py, "${instance.host}", "${port.http}"]
    env:
      GREETING: Hello
    ports: [http]
    ready:
      http: /healthz
    spread: preferred
