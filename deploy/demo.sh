#!/bin/bash
# A workload for the dashboards, in rounds, until it is stopped. It is sized for the two nodes of compose.yaml.
#
#   demo.sh USERS_DIR    the folder holds etl.token and analyst.token; DEMO_PACE is a step's seconds
set -uo pipefail
tokens=$1
pace=${DEMO_PACE:-20}

as() { CLEW_TOKEN_FILE=$tokens/$1.token clew run "${@:2}"; }

while true; do
  # Borrows the idle cluster: 3,840 of its 4,096 MB.
  as analyst --queue adhoc --name backfill --tag research -n 7 --memory 512 -- sleep $((3 * pace)) &
  sleep "$pace"
  # Within prod's guarantee, so the backfill loses containers, and runs them again later.
  as etl --queue prod --name daily-load --tag billing -n 4 --memory 512 -- sleep "$pace"
  # Its second task fails, also when it is tried again.
  as etl --queue prod --name report --tag billing -n 2 --memory 256 --retries 1 -- \
    sh -c 'sleep "$0"; [ "$CLEW_TASK_INDEX" = 0 ] || { echo "no such table: orders" >&2; exit 3; }' $((pace / 4))
  wait
done
