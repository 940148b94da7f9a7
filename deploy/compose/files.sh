# shellcheck shell=bash
# Writing into the other containers' volumes, which may be in use.

umask 077
user=65535:65535

# put VOLUME/FILE [OWNER]: from stdin, and never seen half written.
put() {
  local file=/volumes/$1
  cat >"$file.new"
  chown "${2:-$user}" "$file.new" "${file%/*}"
  mv "$file.new" "$file"
}
