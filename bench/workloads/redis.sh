#!/bin/sh
# usage: redis.sh SOCKET REQUESTS SERVER_COMMAND...
# Starts the server, sends it pipelined requests of three kinds through SOCKET, and shuts it down.
set -eu
socket=$1 requests=$2
shift 2

"$@" >/dev/null &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
until [ -S "$socket" ]; do
    kill -0 "$server"
    sleep 0.002
done
redis-benchmark -s "$socket" -q -n "$requests" -P 32 -r 100000 -t set,get,lpush
redis-cli -s "$socket" shutdown nosave
wait "$server"
