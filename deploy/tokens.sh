#!/bin/bash
# Signs the tokens of compose.yaml. Each folder is a volume that only the token's holder mounts.
#
#   tokens.sh MANAGER_DATA NODE_DIR PROMETHEUS_DIR USERS_DIR
set -euo pipefail
data=$1

# sign MODE FILE FLAGS... replaces the file in one step, since its holder may be running.
sign() {
  (umask 077 && clew token --data "$data" "${@:3}" >"$2.new")
  chmod "$1" "$2.new"
  mv "$2.new" "$2"
}

sign 600 "$2/node.token" --node
# Prometheus runs as a user of its own image.
sign 644 "$3/prometheus.token" --metrics
sign 600 "$4/etl.token" --user etl
sign 600 "$4/analyst.token" --user analyst
