# How much gets through: a server's requests, records, and text. Part of run.sh.
# shellcheck shell=bash disable=SC2153

# Twenty functions that each GET goes through.
REDIS_FUNCTIONS='readQueryFromClient|processInputBuffer|processMultibulkBuffer|processCommand|call|getCommand'
REDIS_FUNCTIONS+='|getGenericCommand|lookupKey|lookupKeyReadOrReply|dictFind|dictSdsHash|expireIfNeeded|addReplyBulk'
REDIS_FUNCTIONS+='|addReply|prepareClientToWrite|resetClient|freeClientArgv|decrRefCount|writeToClient|createStringObject'

# redis_rate REQUESTS PIPELINE
redis_rate() {
  taskset -c 0 redis-benchmark -s redis.sock -t get -n "$1" -P "$2" --csv | awk -F '"' '$2 == "GET" { print $4 }'
}

# counted_redis_rate REQUESTS: samples the share that is kept while histograms count each function.
counted_redis_rate() {
  local bare event rate events=$MNT/events/$GROUP
  bare=$(redis_rate "$1" 16)
  add_events definitions
  for event in "$events"/*/; do echo hist:keys=common_pid >"$event/trigger"; done
  rate=$(redis_rate "$1" 16)
  sample counted-kept "$rate / $bare"
  sample counted-lost "1 - $(hits_in "$events/getCommand/hist") / $1"
  for event in "$events"/*/; do : >"$event/trigger"; done
  remove_group
  synchronize
}

redis_round() {
  local command=(taskset -c 1 "$TMP/redis-server" --port 0 --unixsocket redis.sock --save '') pipeline requests lost
  [[ $TRACER != ours ]] || command=(traced "${command[@]}")
  spawn "${command[@]}" >/dev/null
  wait_until redis-cli -s redis.sock set key:__rand_int__ xxx &>/dev/null
  places_of "$TMP/redis-server" "$REDIS_FUNCTIONS" | sed "s|^|p:$GROUP/|" >definitions
  assert_eq 20 "$(wc -l <definitions)" functions
  echo 1408 >"$TRACE/buffer_size_kb"
  for pipeline in 1 16; do
    requests=$((pipeline == 1 ? 100000 : 800000))
    sample "$TRACER-bare-$pipeline" "$(redis_rate "$requests" "$pipeline") / 1000"
    lost=$(stat_of lost_events)
    add_events definitions
    switch_group 1
    [[ $TRACER == ours ]] || requests=$((pipeline == 1 ? 20000 : 40000))
    sample "$TRACER-redis-$pipeline" "$(redis_rate "$requests" "$pipeline") / 1000"
    sample "$TRACER-kept-$pipeline" "$(latest "$TRACER-redis-$pipeline") / $(latest "$TRACER-bare-$pipeline")"
    [[ $TRACER != ours ]] ||
      sample "lost-$pipeline" "$(($(stat_of lost_events) - lost)) / $(awk '{ sum += $3 } END { print sum }' "$MNT/uprobe_profile")"
    remove_group
    [[ $TRACER != ours ]] || synchronize
  done
  [[ $TRACER != ours ]] || counted_redis_rate 800000
  stop
}

# keeps_up RATE: whether that many million hits a second are kept up for two seconds (one, in a short
# run), with nothing lost and the rings all but empty at the end.
keeps_up() {
  local lost start
  lost=$(stat_of lost_events)
  tell "paced${SHORT:+_briefly} ${1}000000"
  start=${EPOCHREALTIME/./}
  (($(stat_of lost_events) == lost && ${EPOCHREALTIME/./} - start < 30000)) || return
  ((REPLY * $1 < 1010000)) # else the subject itself fell behind
}

# highest_rate NAME: samples the highest such rate, in steps of 2, by bisection.
highest_rate() {
  local best=0 step
  for step in 16 8 4 2; do
    if keeps_up $((best + step)); then best=$((best + step)); fi
  done
  while ((best >= 30)) && keeps_up $((best + 2)); do best=$((best + 2)); done
  sample "$1" "$best"
}

recording_round() {
  use ours
  start_subject
  trace_function pushes 'p a=%di b=%si'
  highest_rate recording
  echo 0 >"$MNT/events/$GROUP/p/enable"
  echo 'hist:keys=b' >"$MNT/events/$GROUP/p/trigger"
  local seconds=$((SHORT ? 2 : 10))
  tell "crowd $seconds"
  sample crowd-rate "$(hits_in "$MNT/events/$GROUP/p/hist") / $seconds / 1000000"
  sample crowd-lost "$REPLY - $(hits_in "$MNT/events/$GROUP/p/hist")"
  echo 'hist:keys=b:name=shared' >"$MNT/events/$GROUP/p/trigger" # which the daemon must fill
  highest_rate histogram
  : >"$MNT/events/$GROUP/p/trigger"
  remove_group
  hang_up
}

count_lines() { assert_eq "$1" "$(head -n "$1" "$TRACE/trace_pipe" 2>/dev/null | wc -l)" lines; }

text_round() {
  local records=300000
  echo 32768 >"$TRACE/buffer_size_kb"
  : >"$TRACE/trace"
  start_subject
  trace_function pushes 'p a=%di b=%si'
  tell "pushes $records"
  timed "$TRACER-text" count_lines "$records"
  remove_group
  hang_up
}

measure_throughput() {
  require redis-server redis-benchmark redis-cli
  cp "$(command -v redis-server)" "$TMP/redis-server"
  local tracer
  fresh_mount
  if [[ $BESIDE ]] || ((ROUND < 3)); then recording_round; fi
  for tracer in "${TRACERS[@]}"; do
    use "$tracer"
    text_round
    if [[ $tracer == ours ]] || ((ROUND < 3)); then redis_round; fi
  done
}

list_throughput() {
  local pipeline
  for pipeline in 1 16; do
    figure_row "redis GET in pipelines of $pipeline, 20 functions probed: share kept" "ours-kept-$pipeline" higher
    figure_row '- hits lost for each recorded' "lost-$pipeline"
  done
  figure_row 'The same, only counted: share kept' counted-kept higher
  figure_row '- share of the calls of getCommand that were lost' counted-lost
  figure_row '300,000 lines from trace_pipe, ms' ours-text
  figure_row 'Recorded with no loss, millions a second' recording higher
  figure_row "Into the daemon's histogram with no loss, millions a second" histogram higher
  figure_row 'Counted by 4 threads, in 1,000 keys, millions a second' crowd-rate higher
  figure_row '- hits lost' crowd-lost
}

report_throughput() {
  local pipeline
  table 'redis GET, 20 functions probed' 'Untraced, thousands a second' 'Share kept, utracefs' 'Share kept, kernel' 'Hits lost for each recorded'
  for pipeline in 1 16; do
    row "Pipelines of $pipeline" "$(figure "ours-bare-$pipeline")" \
      "$(figure "ours-kept-$pipeline")" "$(figure "kernel-kept-$pipeline")" "$(figure "lost-$pipeline")"
  done
  row 'Pipelines of 16, only counted' '' "$(figure counted-kept)" '' "$(figure counted-lost)"
  table Records utracefs Peer Peer 'Times faster'
  compare '300,000 lines from trace_pipe, ms' ours-text kernel kernel-text
  row 'Recorded with no loss, millions a second' "$(figure recording)" '' '' ''
  row "Into the daemon's histogram with no loss, millions a second" "$(figure histogram)" '' '' ''
  row 'Counted by 4 threads, in 1,000 keys, millions a second' "$(figure crowd-rate)" '' '' ''
  row '- hits lost' "$(figure crowd-lost)" '' '' ''
}
