# The control path under load. In each row a client reads tracing_on all the while. Part of run.sh.
# shellcheck shell=bash disable=SC2016,SC2034,SC2153

# These leave the daemon and the subject free to use any CPU, and define probes by symbol.
mount_for_load() {
  [[ -z $DAEMON ]] || unmount_tracefs
  mount_tracefs
  use ours
  EVENTS=$MNT/dynamic_events
}

# watched NAME COMMAND...: runs it, and samples how long reads of tracing_on take meanwhile.
watched() {
  local reader output slow longest
  exec {output}< <(exec "$BUILD_DIR/tests/bench/bench_reader" "$MNT/tracing_on")
  read -r -u "$output" reader
  STARTED+=("$reader")
  "${@:2}"
  stop "$reader"
  read -r -u "$output" slow longest
  exec {output}<&-
  sample "read-$1" "$slow / 1e6"
  sample "longest-read-$1" "$longest / 1e6"
}

read_rows() {
  figure_row '- reading tracing_on meanwhile, 99th percentile, ms' "read-$1"
  figure_row '- the longest such read, ms' "longest-read-$1"
}

remove_histogram_and_group() {
  switch_group 0
  echo '!hist:keys=a' >>"$MNT/events/$GROUP/e/trigger"
  echo "-:$GROUP/" >>"$EVENTS"
}

tear_down_in_floods() {
  local event=$MNT/events/$GROUP/e teardown=remove_group
  # Now and then a writer waits out a flooding thread's time slice, so a median needs this many.
  for _ in $(seq $((SHORT ? 9 : 15))); do
    echo "p:$GROUP/e pushes a=\$arg1 b=\$arg2" >>"$EVENTS"
    case $1 in
      stacks) put options/stacktrace 1 ;;
      filter) echo 'b & 1' >"$event/filter" ;;
      histogram) echo 'hist:keys=a' >"$event/trigger" && teardown=remove_histogram_and_group ;;
    esac
    switch_group 1
    sleep 0.3 # lets the backlog build up
    timed "flood-$1" "$teardown"
  done
}

measure_flood() {
  local kind
  for kind in plain stacks filter histogram equal; do
    mount_for_load
    converse nice -n "$([[ $kind == equal ]] && echo 0 || echo 5)" "$UTRACEFS" run "$MNT" -- "$SUBJECT"
    tell flood 4
    watched "flood-$kind" tear_down_in_floods "$kind"
    assert_that "$(stat_of patches) > 0" "patches in the flooding program"
    hang_up
  done
}

list_flood() {
  local entry
  for entry in 'plain:Disable and remove, while 4 threads at nice 5 flood the probe' \
    'stacks:The same with stacks' 'filter:The same with a filter' \
    'histogram:The same with a histogram, which is removed too' 'equal:Plain, with the threads at nice 0'; do
    figure_row "${entry#*:}, ms" "flood-${entry%%:*}"
    read_rows "flood-${entry%%:*}"
  done
}

measure_pauses() {
  local before
  mount_for_load
  converse traced "$SUBJECT"
  tell flood 1
  echo "p:$GROUP/e pushes" >>"$EVENTS"
  before=$(stat_of pauses)
  timed busy-enable switch_group 1
  assert_no_match ' multi ' "$(<"$MNT/utracefs/list")"
  switch_group 0
  synchronize
  assert_eq 0 "$(stat_of armed_sites)"
  sample pauses "$(stat_of pauses) - $before"
  hang_up
}

list_pauses() {
  figure_row 'Enable and restore a one-instruction site in a busy process, pauses' pauses
  figure_row '- the write to enable, ms' busy-enable
}

define_all_of_libc() { echo "p:$GROUP/ libc:*" >>"$EVENTS"; }

enable_and_remove_in_workers() {
  timed "enable-workers-$1" switch_group 1
  sample "private-workers-$1" "$(kilobytes_of "$DAEMON" RssAnon) / 1024"
  sample "resident-workers-$1" "$(kilobytes_of "$DAEMON" VmRSS) / 1024"
  assert_that "$(stat_of armed_sites) > 1000 * $1" "armed sites"
  timed "remove-workers-$1" remove_group
}

measure_workers() {
  local count
  for count in 200 900; do
    mount_for_load
    converse traced "$SUBJECT"
    tell workers "$count"
    wait_until prints $((count + 1)) stat_of targets
    define_all_of_libc
    watched "workers-$count" enable_and_remove_in_workers "$count"
    hang_up
    WAIT_LIMIT=120 wait_until prints 0 stat_of targets
  done
  sample workers-growth "$(latest enable-workers-900) / $(latest enable-workers-200)"
}

list_workers() {
  local count
  for count in 200 900; do
    figure_row "Enable all of libc in $count forked workers, ms" "enable-workers-$count"
    figure_row "- the daemon's private memory, MB" "private-workers-$count"
    figure_row '- with files and shared pages, MB' "resident-workers-$count"
    figure_row '- disable and remove, ms' "remove-workers-$count"
    read_rows "workers-$count"
  done
  figure_row 'The time for 900 over the time for 200' workers-growth
}

measure_execs() {
  local loop='for i in $(seq 200); do /bin/true; done'
  mount_for_load
  converse traced "$SUBJECT"
  define_all_of_libc
  switch_group 1
  timed bare-execs sh -c "$loop"
  watched execs timed traced-execs traced sh -c "$loop"
  sample execs-ratio "$(latest traced-execs) / $(latest bare-execs)"
  assert_that "$(awk '$1 ~ /__libc_start_main/ { n += $2 } END { print n + 0 }' "$MNT/kprobe_profile") >= 200" "traced starts"
  hang_up
}

list_execs() {
  figure_row '200 runs of /bin/true, untraced, ms' bare-execs
  figure_row 'The same with all of libc probed, ms' traced-execs
  figure_row '- times as long' execs-ratio
  read_rows execs
}

# A write to utracefs/sync waits only if the subject was stopped inside a handler, so this retries.
signal_a_waiting_writer() {
  local writer waiting=''
  for _ in {1..20}; do
    probe "p:$GROUP/e pushes text=+0(\$arg1):string"
    sleep 0.05
    freeze "$PARTNER"
    remove_group
    spawn tee "$MNT/utracefs/sync" <<<1 >/dev/null 2>&1
    writer=$PID
    sleep 0.3
    has_ended "$writer" || waiting=1
    if [[ $waiting ]]; then
      # A writer that ignores the signal is let go after two seconds.
      spawn sh -c 'sleep 2; kill -CONT "$0"; exec sleep 600' "$PARTNER"
      timed signal stop "$writer"
      stop
    else
      reap "$writer"
    fi
    kill -CONT "$PARTNER"
    [[ -z $waiting ]] || break
  done
}

measure_signal() {
  mount_for_load
  converse traced "$SUBJECT"
  tell flood 1
  watched signal signal_a_waiting_writer
  hang_up
}

list_signal() {
  figure_row 'From SIGTERM to the end of a writer that waits for a stopped target, ms' signal
  read_rows signal
}

# churn_names FIRST
churn_names() {
  local n
  for ((n = $1; n < $1 + 10000; n++)); do
    echo "p:$GROUP/e$n libc:malloc" >>"$EVENTS"
    read -r _ <"$MNT/events/$GROUP/e$n/enable"
    echo "-:$GROUP/e$n" >>"$EVENTS"
  done
  synchronize
}

measure_names() {
  local before
  mount_for_load
  churn_names 0
  before=$(kilobytes_of "$DAEMON" RssAnon)
  watched names churn_names 10000
  sample names "$(kilobytes_of "$DAEMON" RssAnon) - $before"
}

list_names() {
  figure_row "The daemon's growth over a second 10,000 event names, KB" names
  read_rows names
}
