#!/usr/bin/env bash
# Makes the credentials at the first start. At every start, hands each container those that it needs.
set -euo pipefail
# shellcheck source=deploy/compose/files.sh
source "$(dirname "$0")/files.sh"

# hand_out VOLUME FILE…
hand_out() {
  local file
  for file in "${@:2}"; do put "$1/$file" <"/tender/$file"; done
}

set_up_tender() {
  local token
  if [[ -e /tender/keys.toml ]]; then
    tender certificates /tender
  elif [[ -e /volumes/nats/jetstream ]]; then
    echo "error: the volume nats has data, and the volume installation has lost its keys;" \
      "restore that, or start anew with: docker compose down --volumes" >&2
    exit 1
  else
    tender init /tender --nats-listen 0.0.0.0:4222 --host nats
  fi
  hand_out nats nats.conf trust.conf nats.crt nats.key
  hand_out control control.creds keys.toml
  hand_out gateway control.creds keys.toml account.seed revoker.creds
  hand_out api control.creds keys.toml account.seed api.token
  token="token = \"$(</tender/api.token)\""
  put api/token.toml <<<"$token"
  printf '%s\n' 'api_url = "http://api:7420"' 'allow_plain_http = true' "$token" | put client/client.toml
}

# kubeconfig CLUSTER ADDRESS
kubeconfig() {
  cat <<END
apiVersion: v1
kind: Config
current-context: $1
contexts:
  - {name: $1, context: {cluster: $1, user: $1}}
users:
  - {name: $1, user: {token: "$(cut -d, -f1 "/volumes/$1/tokens.csv")"}}
clusters:
  - name: $1
    cluster:
      server: https://$2
      certificate-authority-data: $(base64 -w0 "/volumes/$1/server.crt")
END
}

new_key() { openssl ecparam -name prime256v1 -genkey -noout; }

# set_up_cluster NAME PORT_ON_THE_HOST
set_up_cluster() {
  # The token is made last, so an interrupted start is begun again.
  if [[ ! -e /volumes/$1/tokens.csv ]]; then
    new_key | put "$1/accounts.key"
    new_key | put "$1/server.key"
    openssl req -config /dev/null -x509 -key "/volumes/$1/server.key" -days 3650 -subj "/CN=$1" \
      -addext "subjectAltName=DNS:$1,DNS:localhost,IP:127.0.0.1" -addext basicConstraints=critical,CA:FALSE |
      put "$1/server.crt"
    openssl rand -hex 16 | sed 's/$/,admin,admin,system:masters/' | put "$1/tokens.csv"
  fi
  kubeconfig "$1" "$1:6443" | put "$1/kubeconfig"
  kubeconfig "$1" "$1:6443" | put "worker-$1/kubeconfig"
  kubeconfig "$1" "127.0.0.1:$2" | put "worker-$1/host.kubeconfig"
}

# commit REPOSITORY FOLDER
commit() (
  export GIT_DIR=/volumes/repositories/$1
  [[ -e $GIT_DIR/HEAD ]] || git init --quiet --bare --template= --initial-branch=main
  export GIT_WORK_TREE=$2
  cd "$2"
  git add --all
  git diff --cached --quiet ||
    git -c user.name=Tender -c user.email=compose@tender.invalid commit --quiet --message "Take the examples"
)

set_up_tender
set_up_cluster edge-eu "${EDGE_EU_PORT:?}"
set_up_cluster edge-jp "${EDGE_JP_PORT:?}"
commit examples /work
commit demo /work/examples/demo/repository
chown -R "$user" /volumes/repositories
chown "$user" /volumes/etcd
chmod 700 /volumes/etcd
