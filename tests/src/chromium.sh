#!/bin/sh
# Usage: chromium.sh DRIVER_PORT SERVER_PORT…
# Runs chromedriver in a network namespace that has only loopback. The browser then reaches nothing but the given ports,
# and does not abort its requests each time that another test gives the machine a network interface.
# Connections cross through socket files in TMPDIR.
set -eu
cd "$TMPDIR"

to_file() { socat "TCP-LISTEN:$1,bind=127.0.0.1,reuseaddr,fork,backlog=64,nodelay" "UNIX-CONNECT:$1,forever,interval=0.05" & }
from_file() { socat "UNIX-LISTEN:$1,fork,backlog=64" "TCP:127.0.0.1:$1,nodelay" & }
await() { socat -u /dev/null "TCP:127.0.0.1:$1,forever,interval=0.05"; }

driver=$1
shift
if [ -z "${INSIDE:-}" ]; then
  for port; do from_file "$port"; done
  INSIDE=true unshare --map-root-user --net sh "$0" "$driver" "$@" &
  inside=$!
  # The test takes this port's opening to mean that all is ready.
  socat -u /dev/null "UNIX-CONNECT:$driver,forever,interval=0.05" && to_file "$driver" &
  wait "$inside"
else
  ip link set lo up
  for port; do to_file "$port" && await "$port"; done
  chromedriver "--port=$driver" &
  chromedriver=$!
  await "$driver"
  from_file "$driver"
  wait "$chromedriver"
fi
