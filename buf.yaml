version: v2
modules:
  - path: api/proto
lint:
  use: [STANDARD]
  except:
    # The manager passes ReadLog on to a node unchanged, so the two share its messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
breaking:
  use: [FILE]
