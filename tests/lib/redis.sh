# A redis server on a socket in $TMP. Source it after harness.sh.
# shellcheck shell=bash disable=SC2034

redis() { redis-cli -s "$TMP/redis.socket" "$@"; }

# start_redis [traced]: sets $REDIS.
start_redis() {
  require redis-server redis-cli redis-benchmark
  spawn "$@" redis-server --port 0 --unixsocket "$TMP/redis.socket" --save '' --logfile redis.log
  REDIS=$PID
  wait_until prints PONG redis ping 2>/dev/null
}
