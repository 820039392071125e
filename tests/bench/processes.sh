# What tracing adds to a process's start and to a fork, and what an idle mount costs. Part of run.sh.
# shellcheck shell=bash

wake_ups() { cat "/proc/$DAEMON"/task/*/status | awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }'; }
run_untraced() { "$SUBJECT" exit; }
run_traced() { traced "$SUBJECT" exit; }

bench_processes() {
  local round word bare before n
  [[ -z $DAEMON ]] || unmount_tracefs
  mount_tracefs
  use ours
  converse traced "$SUBJECT"
  trace_function pushes 'p a=%di b=%si'
  for ((round = 0; round < ROUNDS; round++)); do
    for word in fork spawn; do
      bare=$("$SUBJECT" "$word" 101)
      tell "$word 101"
      sample "bare-$word" "$bare / 1e9"
      sample "more-$word" "($REPLY - $bare) / 1e9"
    done
    for ((n = 0; n < 10; n++)); do
      timed bare-run run_untraced
      timed traced-run run_traced
    done
  done
  remove_group
  synchronize
  sleep 1
  before=$(wake_ups)
  sleep 5
  sample idle "$(wake_ups) - $before"
  hang_up

  table 'Processes, with one probe enabled' 'Untraced, ms' 'Traced, ms more'
  row 'fork, exit and wait' "$(figure bare-fork)" "$(figure more-fork)"
  row 'posix_spawn, exit and wait' "$(figure bare-spawn)" "$(figure more-spawn)"
  row 'The same from a shell, through utracefs run' "$(figure bare-run)" \
    "$(awk "BEGIN { print $(median traced-run) - $(median bare-run) }")"
  echo
  echo "Wake-ups of an idle daemon with one target, in 5 s: $(figure idle)"
}
