# What tracing adds to a process's start and to a fork, and what an idle mount costs. Part of run.sh.
# shellcheck shell=bash

wake_ups() { cat "/proc/$DAEMON"/task/*/status | awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }'; }
run_untraced() { "$SUBJECT" exit; }
run_traced() { traced "$SUBJECT" exit; }

measure_processes() {
  local word bare before
  mount_tracefs
  use ours
  converse traced "$SUBJECT"
  trace_function pushes 'p a=%di b=%si'
  for word in fork spawn; do
    bare=$("$SUBJECT" "$word" 101)
    tell "$word 101"
    sample "bare-$word" "$bare / 1e9"
    sample "more-$word" "($REPLY - $bare) / 1e9"
  done
  for _ in {1..10}; do
    timed bare-run run_untraced
    timed traced-run run_traced
    sample more-run "$(latest traced-run) - $(latest bare-run)"
  done
  if ((ROUND == 0)); then
    remove_group
    synchronize
    sleep 1
    before=$(wake_ups)
    sleep 5
    sample idle "$(wake_ups) - $before"
  fi
  hang_up
}

list_processes() {
  figure_row 'fork, exit and wait, ms more than untraced' more-fork
  figure_row 'posix_spawn, exit and wait, ms more' more-spawn
  figure_row 'The same from a shell, through utracefs run, ms more' more-run
  figure_row 'Wake-ups of an idle daemon in 5 s' idle
}

report_processes() {
  table 'Processes, with one probe enabled' 'Untraced, ms' 'Traced, ms more'
  row 'fork, exit and wait' "$(figure bare-fork)" "$(figure more-fork)"
  row 'posix_spawn, exit and wait' "$(figure bare-spawn)" "$(figure more-spawn)"
  row 'The same from a shell, through utracefs run' "$(figure bare-run)" "$(figure more-run)"
  echo
  echo "Wake-ups of an idle daemon with one target, in 5 s: $(figure idle)"
}
