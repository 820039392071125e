# What a profile of a saturated server costs. Part of run.sh.
# shellcheck shell=bash disable=SC2153

# The functions that a profile of GET must still have, and not have dropped.
BIG_REDIS_FUNCTIONS='["readQueryFromClient", "processInputBuffer", "beforeSleep"]'

# The rate counts from the moment that tracing begins, so it includes the time before functions are
# dropped. The client, the command and its daemon share the CPU that redis does not use.
measure_profile() {
  require redis-server redis-benchmark redis-cli jq
  "$UTRACEFS" profile --help &>/dev/null || return 0
  local requests=$((SHORT ? 3000000 : 8000000)) server
  spawn taskset -c 1 redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null
  server=$PID
  wait_until redis-cli -s redis.sock set key:__rand_int__ xxx &>/dev/null
  local before after traced
  before=$(redis_rate $((requests / 2)) 16)

  : >profile.log
  spawn taskset -c 0 "$UTRACEFS" profile --overhead 5 --json -p "$server" >profile.json 2>profile.log
  wait_until grep -q '^utracefs: tracing' profile.log
  traced=$(redis_rate "$requests" 16)
  stop "$PID" INT
  assert_eq 0 "$STATUS" "the status of utracefs profile"

  after=$(redis_rate $((requests / 2)) 16)
  stop "$server"
  sample profile-bare "($before + $after) / 2000"
  sample profile-kept "$traced * 2 / ($before + $after)"
  sample profile-dropped "$(jq '.dropped | length' profile.json)"
  sample profile-traced "$(jq '.functions | map(select(.dropped | not)) | length' profile.json)"
  sample profile-big "$(jq "[.functions[] | select(.dropped | not) | .name | select(IN(${BIG_REDIS_FUNCTIONS}[]))] | length" profile.json)"
}

list_profile() {
  figure_row 'redis GET in pipelines of 16, untraced, thousands a second' profile-bare higher
  figure_row '- share kept under profile --overhead 5' profile-kept higher
  figure_row '- called functions that were traced to the end' profile-traced higher
  figure_row '- of its 3 big functions' profile-big higher
  figure_row '- functions dropped' profile-dropped
}

# From the command to the table, beside uftrace. A time counts only if the count is exact.
profile_by_utracefs() { "$UTRACEFS" profile pushes -- "$SUBJECT" pushes "$1" | awk '$NF == "pushes" { print $1 }' >count; }

profile_by_uftrace() {
  uftrace record --no-libcall --no-sched -d uftrace.data -P '^pushes$' "$SUBJECT" pushes "$1" >/dev/null
  uftrace report -d uftrace.data -f call | awk '$2 == "pushes" { print $1 }' >count
}

measure_table() {
  "$UTRACEFS" profile --help &>/dev/null || return 0
  local calls=10000000
  timed table-ours profile_by_utracefs "$calls"
  assert_eq "$calls" "$(<count)" "the calls that utracefs counted"
  [[ -z $BESIDE ]] && command -v uftrace >/dev/null || return 0
  timed table-uftrace profile_by_uftrace "$calls"
  assert_eq "$calls" "$(<count)" "the calls that uftrace counted"
  rm -rf uftrace.data*
}

list_table() { figure_row 'A profile of 10 million calls, from the command to the table, ms' table-ours; }

report_table() {
  table 'From the command to the table' 'utracefs, ms' Peer 'Peer, ms' 'Times as fast'
  compare 'A profile of 10 million calls' table-ours 'uftrace record and report' table-uftrace
}
