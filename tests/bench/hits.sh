# What one hit costs the thread that makes it. Part of run.sh.
# shellcheck shell=bash disable=SC2016,SC2153

# burst_cost COMMAND CALLS: sets $COST to the median of five bursts, in picoseconds a call.
burst_cost() {
  local costs=() burst
  for ((burst = 0; burst < 5; burst++)); do
    tell "$1 $2"
    costs+=("$REPLY")
    [[ $TRACER != ours ]] || stat_of lost_events >/dev/null # lets the drain catch up
  done
  COST=$(printf '%s\n' "${costs[@]}" | sort -n | sed -n 3p)
}

# hit_cost NAME COMMAND RECORDS_A_CALL FUNCTION PROBE...: samples the nanoseconds that the probes add.
# Sets $BARE to the picoseconds of a call without them.
hit_cost() {
  local calls=${CALLS:-10000}
  burst_cost "$2" 100000
  BARE=$COST
  trace_function "${@:4}"
  burst_cost "$2" "$calls"
  sample "$TRACER-$1" "($COST - $BARE) / 1000"
  [[ $5 != *string ]] || assert_match '"a string of' "$(head -n 20 "$TRACE/trace" 2>/dev/null)"
  [[ $1 != members ]] || assert_match 'a=11 b=22 c=33' "$(head -n 20 "$TRACE/trace" 2>/dev/null)"
  read_back $((5 * calls * $3))
  if [[ $TRACER-$1 == ours-entry ]]; then
    switch_group 0
    burst_cost "$2" 100000
    # The optimizer must not have come yet.
    (($(stat_of armed_sites) == 0)) || sample ours-disabled "($COST - $BARE) / 1000"
  fi
  remove_group
  [[ $TRACER == ours ]] || return 0
  synchronize
  burst_cost "$2" 100000
  [[ $1 != entry ]] || sample ours-restored "($COST - $BARE) / 1000"
}

# sifted_cost NAME filter|trigger TEXT: the same for a hit that leaves no record. It counts only if
# the profile, and the histogram if there is one, have every hit.
sifted_cost() {
  local calls=50000 bare event=$TRACE/events/$GROUP/p
  burst_cost pushes 100000
  bare=$COST
  trace_function pushes 'p a=%di b=%si:s64'
  [[ $2 == filter ]] || switch_group 0
  echo "$3" >>"$event/$2"
  burst_cost pushes "$calls"
  sample "$TRACER-$1" "($COST - $bare) / 1000"
  read_back 0
  assert_eq $((5 * calls)) "$(awk -v path="$SUBJECT" '$1 == path { print $3 }' "${EVENTS%/*}/uprobe_profile")" hits
  if [[ $2 == trigger ]]; then
    assert_eq $((5 * calls)) "$(hits_in "$event/hist")" counted
    echo "!$3" >>"$event/trigger"
  fi
  remove_group
  [[ $TRACER != ours ]] || synchronize
}

hits_in() { awk '$1 == "Hits:" { sum += $2 } END { printf "%.0f\n", sum }' "$@"; }

# The same for a call under function_graph, which prints a line for each.
graph_cost() {
  local calls=10000 bare
  [[ -e $TRACE/set_graph_function ]] || return 0
  burst_cost pushes 100000
  bare=$COST
  echo pushes >"$TRACE/set_ftrace_filter"
  echo function_graph >"$TRACE/current_tracer"
  burst_cost pushes "$calls"
  sample ours-graph "($COST - $bare) / 1000"
  assert_eq $((5 * calls)) "$(grep -c 'pushes() *[;{]' "$TRACE/trace")" 'calls read back'
  echo nop >"$TRACE/current_tracer"
  synchronize
}

# What watching the heap adds to mmap and munmap, beside the same program untraced.
unmap_cost() {
  local word
  trace_function pushes 'p text=+0(%di):string'
  burst_cost heap 1000
  for word in unmaps fetched_unmaps; do
    sample "bare-$word" "$(taskset -c 1 "$SUBJECT" "$word" 10000) / 1000"
    burst_cost "$word" 2000
    sample "ours-$word" "$COST / 1000"
  done
  read_back 15000
  remove_group
  synchronize
}

uftrace_cost() {
  [[ -z $BESIDE ]] && command -v uftrace >/dev/null || return 0
  local calls=1000000 bare cost
  bare=$(taskset -c 1 "$SUBJECT" pushes "$calls")
  cost=$(uftrace record --no-libcall --no-sched -d uftrace.data -P '^pushes$' "$SUBJECT" pushes "$calls") || return 0
  [[ $(uftrace report -d uftrace.data -f call | awk '$2 == "pushes" { print $1 }') != "$calls" ]] ||
    sample uftrace "($cost - $bare) / 1000"
  rm -rf uftrace.data*
}

bpftrace_cost() {
  has_kernel && command -v bpftrace >/dev/null || return 0
  local calls=50000 output
  output=$(bpftrace -e "uprobe:$SUBJECT:pushes { @hits = count(); }" -c "$SUBJECT pushes $calls" 2>&1) || return 0
  [[ $output != *"@hits: $calls"* ]] || sample bpftrace "$(grep -x '[0-9]\+' <<<"$output") / 1000"
}

measure_hits() {
  local tracer place floor registers='p a=%di b=%si'
  fresh_mount
  for tracer in "${TRACERS[@]}"; do
    use "$tracer"
    echo 32768 >"$TRACE/buffer_size_kb"
    start_subject
    hit_cost entry pushes 1 pushes "$registers"
    burst_cost rdtsc 10000
    sample "$TRACER-unstamped" "$(latest "$TRACER-entry") - ($COST - $BARE) / 1000"
    sifted_cost rejected filter 'b < 0'
    # The kernel may lack histograms. Its rejected hit does less, and is counted in its profile.
    if [[ $tracer == ours ]]; then
      sifted_cost counted trigger hist:keys=common_pid
      sifted_cost keyed trigger hist:keys=b.log2
      sifted_cost summed trigger hist:keys=a,b.log2:vals=b
    fi
    CALLS=100000 hit_cost long pushes 1 pushes "$registers"
    hit_cost threads threads 2 pushes "$registers"
    hit_cost stepped steps 1 steps "$registers"
    hit_cost return pushes 2 pushes "$registers" 'r value=$retval'
    for place in stack module heap; do hit_cost "$place" "$place" 1 pushes 'p text=+0(%di):string'; done
    hit_cost members members 1 pushes 'p a=+0(+8(+8(%di))):u64 b=+8(+8(+8(%di))):u32 c=+16(+8(+8(%di))):u64'
    if [[ $tracer == ours ]]; then
      hit_cost shortest pushes 2 pushes p r
      graph_cost
      unmap_cost
    fi
    for floor in rdtsc readv; do burst_cost "$floor" 10000 && sample "$TRACER-$floor" "$COST / 1000"; done
    hang_up
  done
  uftrace_cost
  bpftrace_cost
}

list_hits() {
  local place
  figure_row 'Entry, two registers, ns' ours-entry
  figure_row 'The same, less one rdtsc, ns' ours-unstamped
  figure_row 'The same, in bursts of 100,000, ns' ours-long
  figure_row 'The same, on a lea, ns' ours-stepped
  figure_row 'Entry and return, ns' ours-return
  figure_row 'The same, with no values, ns' ours-shortest
  figure_row 'A call under function_graph, ns' ours-graph
  figure_row 'Rejected by a filter, ns' ours-rejected
  figure_row 'Only counted, ns' ours-counted
  figure_row 'Counted by a key, ns' ours-keyed
  figure_row 'Summed by two keys, ns' ours-summed
  for place in stack module heap; do figure_row "A 31-byte string: $place, ns" "ours-$place"; done
  figure_row 'Three members through two pointers, ns' ours-members
  figure_row 'Entry, with a second thread, ns' ours-threads
  figure_row 'mmap and munmap of a page, ns' ours-unmaps
  figure_row 'The same, with a fetch from it, ns' ours-fetched_unmaps
  figure_row 'A disabled site, ns' ours-disabled
  figure_row 'A restored site, ns' ours-restored
  figure_row 'One rdtsc, untraced, which shows the noise, ns' ours-rdtsc
}

report_hits() {
  local place
  table 'A hit, ns' utracefs Peer Peer 'Times faster'
  compare 'Entry, two registers' ours-entry 'kernel, on a push' kernel-entry
  compare 'The same, in bursts of 100,000' ours-long 'kernel, on a push' kernel-long
  compare 'Entry, two registers' ours-stepped 'kernel, single-stepping' kernel-stepped
  compare 'Entry and return' ours-return kernel kernel-return
  compare 'The same' ours-return 'uftrace -P' uftrace
  compare 'The same, with no values' ours-shortest 'uftrace -P' uftrace
  compare 'A call under function_graph' ours-graph 'uftrace -P' uftrace
  compare 'Rejected by a filter' ours-rejected kernel kernel-rejected
  compare 'Only counted' ours-counted 'kernel, rejecting it' kernel-rejected
  compare 'The same' ours-counted bpftrace bpftrace
  compare 'Counted by a key' ours-keyed 'kernel, rejecting it' kernel-rejected
  compare 'Summed by two keys' ours-summed 'kernel, rejecting it' kernel-rejected
  for place in stack module heap; do compare "A 31-byte string: $place" "ours-$place" kernel "kernel-$place"; done
  compare 'Three members through two pointers' ours-members kernel kernel-members
  compare 'Entry, with a second thread' ours-threads 'utracefs, one thread' ours-entry
  compare 'mmap and munmap of a page' ours-unmaps untraced bare-unmaps
  compare 'The same, with a fetch from it' ours-fetched_unmaps untraced bare-fetched_unmaps
  row 'Entry, less one rdtsc' "$(figure ours-unstamped)" '' '' ''
  row 'A disabled site' "$(figure ours-disabled)" '' '' ''
  row 'A restored site' "$(figure ours-restored)" '' '' ''
  row 'One rdtsc, untraced' "$(figure ours-rdtsc)" '' '' ''
  row 'One process_vm_readv, untraced' "$(figure ours-readv)" '' '' ''
}
