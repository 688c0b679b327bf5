version: v2
modules:
  - path: api/proto
  - path: internal/hadoop/yarnpb/proto
    lint:
      use: [BASIC]
      # The numbers are Hadoop's.
      except: [ENUM_FIRST_VALUE_ZERO]
lint:
  use: [STANDARD]
  except:
    # The manager passes ReadLog on to a node unchanged, so the two share its messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
breaking:
  use: [FILE]
