# Defining, enabling and tearing down many events. Part of run.sh.
# shellcheck shell=bash disable=SC2034

# write_definitions COUNT separate|single: one event for each function, or one for all.
write_definitions() {
  places_of "$SUBJECT" 'many_[0-9]+' | awk -v count="$1" -v form="$2" -v group="$GROUP" '
    NR <= count { printf "p:%s/%s %s\n", group, form == "single" ? "all" : $1, $2 }' >definitions
}

set_up_events() {
  add_events definitions
  switch_group 1
}

# The daemon is left alone meanwhile: a write to utracefs/sync would hurry it.
wait_for_reclaim() {
  local line left=1
  while ((left)); do
    left=0
    while read -r line; do
      [[ $line != armed_sites\ [1-9]* && $line != pending_reclaim\ [1-9]* ]] || left=1
    done <"$MNT/utracefs/stats"
    ((left == 0)) || sleep 0.002
  done
}

# Its trampolines and copied code, and the shared pages, which so far only the daemon has touched.
target_kilobytes() { echo $(($(kilobytes_of "$PID" RssAnon) + $(kilobytes_of "${DAEMON:-$$}" RssShmem))); }

# cycle TRACER COUNT FORM: one round, sampled as TRACER-{up,down,reclaim,daemon,target}-COUNT-FORM.
cycle() {
  use "$1"
  [[ $1 != ours ]] || fresh_mount
  start_subject
  local name=$2-$3 before
  write_definitions 1 "$3"
  if [[ $1 == ours ]]; then set_up_events && remove_group && synchronize; fi # analyses the file
  before=$(target_kilobytes)
  write_definitions "$2" "$3"
  timed "$1-up-$name" set_up_events
  if [[ $1 == ours ]]; then
    assert_eq "$2" "$(stat_of armed_sites)"
    sample "ours-daemon-$name" "$(kilobytes_of "$DAEMON" VmRSS) / 1024"
    sample "ours-target-$name" "($(target_kilobytes) - $before) * 1024 / $2"
  fi
  timed "$1-down-$name" remove_group
  [[ $1 != ours ]] || timed "ours-reclaim-$name" wait_for_reclaim
  hang_up
}

bpftrace_teardown() {
  has_kernel && command -v bpftrace >/dev/null || return 0
  use kernel
  start_subject
  local probes
  probes=$(seq -f "uprobe:$SUBJECT:many_%g" -s , 0 255)
  ulimit -n "$(ulimit -Hn)"
  spawn bpftrace -e "$probes { @hits = count(); } interval:ms:100 { printf(\"attached\\n\"); }" >bpftrace.out 2>&1
  until grep -q '^attached' bpftrace.out || has_ended "$PID"; do sleep 0.1; done
  if has_ended "$PID"; then reap "$PID"; else timed bpftrace-down stop "$PID" INT; fi
  hang_up
}

plot_teardown() {
  require gnuplot
  local series count
  for series in ours-down:separate kernel-down:separate kernel-down:single ours-reclaim:separate; do
    for count in 16 64 256 2560 10000 25600; do
      echo "$count $(median "${series%:*}-$count-${series#*:}")"
    done | grep -v skipped >"$series" || true
  done
  gnuplot <<END
set terminal svg size 720,420 font 'sans,12' background 'white'
set output '$PLOT'
set logscale xy
set grid
set key outside bottom center horizontal
set xlabel 'probes'
set ylabel 'milliseconds to disable and remove'
set style data linespoints
plot 'kernel-down:separate' title 'kernel, an event each', 'kernel-down:single' title 'kernel, all in one event', \
  'ours-down:separate' title 'utracefs, an event each', 'ours-reclaim:separate' title 'utracefs, until restored and freed'
END
}

measure_teardown() {
  local count counts=(256 2560 10000 25600)
  [[ -z ${PLOT-} ]] || counts=(16 64 "${counts[@]}")
  for count in "${counts[@]}"; do
    cycle ours "$count" separate
    has_kernel || continue
    ((ROUND >= 3 || count > 256)) || cycle kernel "$count" separate
    ((count > 10000)) || cycle kernel "$count" single
  done
  ((ROUND > 0)) || bpftrace_teardown
}

list_teardown() {
  local count
  for count in 256 2560 10000 25600; do
    figure_row "Define and enable $count events, ms" "ours-up-$count-separate"
    figure_row '- disable and remove, ms' "ours-down-$count-separate"
    figure_row '- then restored and freed, ms' "ours-reclaim-$count-separate"
    figure_row '- the daemon, MB' "ours-daemon-$count-separate"
    figure_row '- the target, bytes a site' "ours-target-$count-separate"
  done
}

report_teardown() {
  local count
  table 'Setting up and tearing down, ms' utracefs Peer Peer 'Times faster'
  compare 'Disable and remove 256 events' ours-down-256-separate kernel kernel-down-256-separate
  compare 'The same' ours-down-256-separate "bpftrace's exit" bpftrace-down
  compare 'The same' ours-down-256-separate 'kernel, one event' kernel-down-256-single
  compare 'Disable and remove 10,000 events' ours-down-10000-separate 'kernel, one event' kernel-down-10000-single
  compare 'Define and enable 10,000 events' ours-up-10000-separate 'kernel, one event' kernel-up-10000-single

  table Events 'Define and enable, ms' 'Disable and remove, ms' 'Then restored and freed, ms' 'Daemon, MB' 'Target, bytes a site'
  for count in 256 2560 10000 25600; do
    row "$count" "$(figure "ours-up-$count-separate")" "$(figure "ours-down-$count-separate")" \
      "$(figure "ours-reclaim-$count-separate")" "$(median "ours-daemon-$count-separate")" \
      "$(median "ours-target-$count-separate")"
  done
  [[ -z ${PLOT-} ]] || plot_teardown
}
