#!/bin/sh
# usage: redis.sh SOCKET SECONDS SERVER_COMMAND...
# Starts the server, sends it pipelined requests of four kinds through SOCKET for that long, and shuts it down.
set -eu
socket=$1 seconds=$2
shift 2

"$@" >/dev/null &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
until [ -S "$socket" ]; do
    kill -0 "$server"
    sleep 0.002
done
timeout "$seconds" redis-benchmark -s "$socket" -q -l -P 32 -r 100000 -t set,get,lpush,lpop >/dev/null || [ $? = 124 ]
redis-cli -s "$socket" shutdown nosave
wait "$server"
