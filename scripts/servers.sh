# Shared by the scripts that run test servers. Source it.

fail() {
  echo "$*" >&2
  exit 2
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Not under the home folder, which the account that runs PostgreSQL for root can't enter.
servers=${MEMADAPTERS_SERVERS:-${TMPDIR:-/tmp}/memadapters-servers-$(id -u)}
umask 022
mkdir -p "$servers"
[ -O "$servers" ] || fail "$servers belongs to someone else. Set MEMADAPTERS_SERVERS to a folder of your own."
servers=$(cd "$servers" && pwd)
