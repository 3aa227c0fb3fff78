#!/bin/sh
# Puts an instrumented kube-tether through its usual work, so that the compiler learns which code is hot.
# The counts go to the folder PROFILE. Usage: train.sh BINARY PROFILE
set -eu
binary=$(realpath "$1") profile=$2
export LLVM_PROFILE_FILE="$profile/commands-%m.profraw"
cd "$(dirname "$0")/../tests/fixtures"
scratch=$(mktemp -d)
trap 'kill -INT ${server:-} 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=kube-tether \
  -addext subjectAltName=DNS:kube-tether.kube-tether.svc -addext basicConstraints=CA:FALSE \
  -keyout "$scratch/tls.key" -out "$scratch/tls.crt" 2>/dev/null
LLVM_PROFILE_FILE=$profile/server.profraw "$binary" serve --standalone --listen=0 --admin-listen=0 \
  --tls-cert-file="$scratch/tls.crt" --tls-key-file="$scratch/tls.key" 2>"$scratch/log" &
server=$!
port=
until [ -n "$port" ]; do
  kill -0 $server
  sleep 1
  port=$(sed -n 's/.*"listen":"127.0.0.1:\([0-9]*\)".*/\1/p' "$scratch/log")
done

send() {
  curl --silent --show-error --fail --insecure --noproxy '*' --header 'Content-Type: application/json' "$@" >/dev/null
}
for review in reviews/*.json; do
  case $review in
  reviews/deployment-* | *-delete*) hooks=connections,validate ;;
  *) hooks=validate,mutate ;;
  esac
  # Few of the reviews are denied, and their code would not count as hot.
  case $review in
  *-drops-id.json) times=15000 ;;
  *) times=5000 ;;
  esac
  send --data-binary "@$review" "https://127.0.0.1:$port/{$hooks}?[1-$times]"
  send --data-binary "@$review" --header 'Connection: close' "https://127.0.0.1:$port/validate?[1-20]"
done

# The server has no cluster here, so the commands stand in for verdicts among workloads.
for copy in $(seq 100); do
  for file in bookshop/app.yaml bookshop/policies.yaml zookeeper.yaml broker-service.yaml; do
    echo ---
    sed "s/^metadata: {/&namespace: n$copy, /; s/^metadata:$/&\n  namespace: n$copy/" $file
  done
done >"$scratch/large.yaml"
for file in ./*.yaml bookshop "$scratch/large.yaml"; do
  for command in check "check --old bookshop" flows connections generate; do
    # Findings give 1, and a file that is no manifest gives 2.
    "$binary" $command "$file" >/dev/null 2>&1 || [ $? -le 2 ]
  done
done
