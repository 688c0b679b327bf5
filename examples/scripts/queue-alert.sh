#!/bin/sh
# queue-alert.sh QUEUE [PERCENT]: a check for Nagios or cron, for YARN or clew under the Capacity scheduler.
# It exits with 2 if the queue is stopped or uses PERCENT (90) of its capacity, and with 3 if it cannot tell.
queue=${1:?usage: queue-alert.sh QUEUE [PERCENT]}
limit=${2:-90}

if ! report=$(yarn queue -status "$queue" 2>/dev/null); then
  echo "UNKNOWN: ${report:-the resource manager does not answer}"
  exit 3
fi
state=$(echo "$report" | awk -F' : ' '$1 == "\tState" { print $2 }')
used=$(echo "$report" | awk -F' : ' '$1 == "\tCurrent Capacity" { print $2 + 0 }')

if [ -z "$used" ]; then
  echo "UNKNOWN: $queue has no capacity; is the scheduler Capacity?"
  exit 3
elif [ "$state" != RUNNING ]; then
  echo "CRITICAL: $queue is $state"
  exit 2
elif awk -v used="$used" -v limit="$limit" 'BEGIN { exit !(used >= limit) }'; then
  echo "CRITICAL: $queue uses $used% of its capacity"
  exit 2
fi
echo "OK: $queue uses $used% of its capacity"
