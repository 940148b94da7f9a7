#!/usr/bin/env bash
# Registers the clusters at the first start. At every start, gives each worker a join token, which it spends only if it
# has no credentials that work.
set -euo pipefail
# shellcheck source=deploy/compose/files.sh
source "$(dirname "$0")/files.sh"

until answer=$(tender get clusters 2>&1); do
  if ((SECONDS > 300)); then
    echo "$answer; see: docker compose logs api nats" >&2
    exit 1
  fi
  sleep 1
done

# Later starts leave alone what the user has made of these.
if [[ ! -e /volumes/worker-mgmt/join.token ]]; then
  sed -e 's|@REPOSITORY_URL@|file:///repositories/demo|' -e "s|handle: mgmt|handle: ${MGMT_HANDLE:?}|" \
    /work/examples/demo/manifests/fleet.yaml | tender apply -f - -f "$(dirname "$0")/examples.yaml"
fi

for cluster in edge-eu edge-jp; do
  tender cluster join "$cluster" -o token | put "worker-$cluster/join.token"
done
tender cluster join "${MGMT_HANDLE:?}" -o token | put worker-mgmt/join.token 0:0
