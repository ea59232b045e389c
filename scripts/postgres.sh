#!/usr/bin/env bash
# A PostgreSQL with pgvector on loopback, for tests and benchmarks. Installs from conda-forge when needed.
#
#   scripts/postgres.sh start [NAME]    prints the server's URL; a stopped server keeps its port and data
#   scripts/postgres.sh stop [NAME]
#   scripts/postgres.sh remove [NAME]   stops it and deletes its data
#
# Files go in $MEMADAPTERS_SERVERS, by default a temporary folder.
set -euo pipefail
source "$(dirname "$0")/servers.sh"

name=${2:-main}
[[ $name =~ ^[A-Za-z0-9_-]+$ ]] || fail "NAME may hold only letters, digits, _ and -."
programs=$servers/postgres
folder=$servers/postgres-$name

# PostgreSQL refuses to run as root.
as_owner() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

is_running() {
  [ -d "$folder/data" ] && as_owner "$programs/bin/pg_ctl" status -D "$folder/data" >/dev/null
}

install() {
  command -v micromamba >/dev/null || fail "micromamba is needed to install PostgreSQL. Install it first."
  rm -rf "$programs"
  micromamba create --yes --quiet --prefix "$programs" --channel conda-forge postgresql pgvector
  touch "$programs/installed"
}

create() {
  rm -rf "$folder"
  mkdir -m 700 "$folder"
  python3 -c 'import secrets; print(secrets.token_hex(16))' >"$folder/password"
  if [ "$(id -u)" = 0 ]; then chown -R nobody "$folder"; fi
  as_owner "$programs/bin/initdb" -D "$folder/data" --username postgres --pwfile "$folder/password" \
    --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync >/dev/null
  free_port >"$folder/port"
}

start() {
  [ -e "$programs/installed" ] || install
  [ -s "$folder/port" ] || create
  is_running || as_owner "$programs/bin/pg_ctl" start --silent --wait -D "$folder/data" -l "$folder/log" \
    -o "-h 127.0.0.1 -p $(cat "$folder/port") -k ''" || fail "PostgreSQL didn't start. See $folder/log."
}

stop() {
  if is_running; then as_owner "$programs/bin/pg_ctl" stop --silent --wait --mode fast -D "$folder/data"; fi
}

case ${1:-} in
  start)
    start >&2
    echo "postgresql://postgres:$(cat "$folder/password")@127.0.0.1:$(cat "$folder/port")/postgres"
    ;;
  stop) stop ;;
  remove) stop && rm -rf "$folder" ;;
  *) fail "Usage: $0 start|stop|remove [NAME]" ;;
esac
