#!/usr/bin/env bash
# A Hindsight server on loopback, with no LLM, for tests and benchmarks. It gets a Python environment of its
# own (1.2 GB), because it can't share one with mem0ai, and a PostgreSQL of its own.
#
#   scripts/hindsight.sh start    prints the server's URL
#   scripts/hindsight.sh stop     stops it and deletes its data
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/servers.sh"

environment=$servers/hindsight
state=$servers/hindsight-server

install() {
  python3 -m venv --clear "$environment"
  "$environment/bin/python" -m pip install --quiet --no-compile uv
  "$environment/bin/uv" pip install --quiet --python "$environment/bin/python" \
    'hindsight-api-slim[local-onnx]==1.2.0'
  touch "$environment/installed"
}

is_running() {
  [ -s "$state/pid" ] && ps -ww -o args= -p "$(cat "$state/pid")" | grep -qF "$environment/bin/hindsight-api"
}

is_healthy() {
  curl --silent --fail --noproxy '*' --max-time 5 "http://127.0.0.1:$(cat "$state/port")/health" >/dev/null
}

launch() {
  local model database
  model=$("$environment/bin/python" -c 'from huggingface_hub import hf_hub_download as get
import os
files = ["onnx/model.onnx", "config.json", "tokenizer_config.json", "tokenizer.json"]
print(os.path.dirname([get("Xenova/all-MiniLM-L6-v2", name) for name in files][-1]))')
  database=$("$here/postgres.sh" start hindsight)
  mkdir -p -m 700 "$state"
  cd "$state"
  free_port >port
  HINDSIGHT_API_DATABASE_URL=$database \
    HINDSIGHT_API_LLM_PROVIDER=none \
    HINDSIGHT_API_RERANKER_PROVIDER=rrf \
    HINDSIGHT_API_EMBEDDINGS_PROVIDER=onnx \
    HINDSIGHT_API_EMBEDDINGS_ONNX_MODEL_PATH=$model/onnx/model.onnx \
    HINDSIGHT_API_EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH=$model \
    HINDSIGHT_API_EMBEDDINGS_ONNX_QUERY_PREFIX='' \
    HINDSIGHT_API_EMBEDDINGS_ONNX_PASSAGE_PREFIX='' \
    HINDSIGHT_API_LOG_LEVEL=warning \
    LITELLM_LOCAL_MODEL_COST_MAP=True \
    HF_HUB_OFFLINE=1 \
    nohup "$environment/bin/hindsight-api" --host 127.0.0.1 --port "$(cat port)" </dev/null >log 2>&1 &
  echo $! >pid
}

start() {
  export HF_HUB_DISABLE_TELEMETRY=1
  [ -e "$environment/installed" ] || install
  is_running || launch
  for _ in $(seq 300); do
    sleep 1
    if is_healthy; then return; fi
    is_running || break
  done
  fail "Hindsight didn't start. See $state/log."
}

stop() {
  if is_running; then kill "$(cat "$state/pid")"; fi
  for _ in $(seq 60); do is_running && sleep 0.5; done
  if is_running; then kill -KILL "$(cat "$state/pid")"; fi
  rm -rf "$state"
  "$here/postgres.sh" remove hindsight
}

case ${1:-} in
  start)
    start >&2
    echo "http://127.0.0.1:$(cat "$state/port")"
    ;;
  stop) stop ;;
  *) fail "Usage: $0 start|stop" ;;
esac
