# The release's utracefs/* files and their formats. Part of tests/e2e/compatibility.sh.

own() { cat "$MNT/utracefs/$1"; }

test_the_modes_of_the_files() {
  mount_tracefs
  cd "$MNT/utracefs"
  assert_eq 400 "$(stat -c %a address)"
  assert_eq 440 "$(stat -c %a kallsyms list stats targets | uniq)"
  assert_eq 640 "$(stat -c %a allow_pause async local_events static_events sync trust_seccomp | uniq)"
}

test_address_targets_and_kallsyms() {
  mount_tracefs
  assert_match '^[^ ]+$' "$(own address)"
  assert_eq '' "$(own targets)"
  converse traced "$SUBJECT"
  assert_eq "$PID subject traced" "$(own targets)"
  assert_match '^[0-9a-f]{16} T work$' "$(own kallsyms)"
  assert_match '^[0-9a-f]{16} D answer$' "$(own kallsyms)"
  assert_match $'^[0-9a-f]{16} [TW] malloc\t\\[libc\\]$' "$(own kallsyms)"
  assert_match '^[0-9a-f]{16} \? unknown$' "$(own kallsyms)"
}

test_list() {
  mount_tracefs
  probe 'p:g/bad subject:work_not+1' 'p:g/later absent:work' 'p:g/on subject:work' 'p:g/off subject:main'
  converse traced "$SUBJECT"
  put events/g/off/enable 0
  assert_match "^[0-9a-f]{16} subject:work\+0x0 [a-z]+ armed $PID g/on$" "$(own list)"
  assert_match "^[0-9a-f]{16} subject:main\+0x0 [a-z]+ disabled $PID g/off$" "$(own list)"
  assert_match "^0{16} absent:work\+0x0 - pending 0 g/later$" "$(own list)"
  assert_match "^[0-9a-f]{16} subject:work_not\+0x1 - refused $PID g/bad [^ ]" "$(own list)"
}

test_stats_and_sync() {
  mount_tracefs
  converse traced "$SUBJECT"
  probe 'p:g/work subject:work'
  assert_no_match '^[^a-z]|[^0-9]$| .* ' "$(own stats)"
  local name
  for name in targets events probes armed_sites; do assert_eq 1 "$(stat_of $name)" $name; done
  remove_probes
  put utracefs/sync 1
  assert_eq '' "$(own sync)"
  for name in patches grace_periods optimizer_runs; do assert_that "$(stat_of $name) > 0" $name; done
  assert_match '^[0-9]+$' "$(stat_of pauses)"
  for name in events probes armed_sites pending_reclaim draining_pools lost_events missed_events \
    untraced_children dropped_targets stale_reads; do
    assert_eq 0 "$(stat_of $name)" $name
  done
}

test_the_switches() {
  mount_tracefs
  local name value
  assert_eq '1 1 0' "$(own async) $(own allow_pause) $(own trust_seccomp)"
  for name in async allow_pause trust_seccomp; do
    for value in 0 1; do
      put utracefs/$name $value
      assert_eq $value "$(own $name)" $name
    done
    assert_fails 'Invalid argument' put utracefs/$name word
  done
  converse traced "$SUBJECT"
  put utracefs/async 0
  probe 'p:g/work subject:work'
  remove_probes
  assert_eq '0 0' "$(stat_of armed_sites) $(stat_of pending_reclaim)" "what is left without async"
}

test_local_events() {
  mount_tracefs
  exec 3>"$MNT/utracefs/local_events"
  echo 'p:mine/work subject:work' >&3
  : >"$MNT/kprobe_events"
  assert_eq 'p:mine/work subject:work' "$(cat "$MNT/kprobe_events")"
  exec 3>&-
  wait_until prints '' cat "$MNT/kprobe_events"
}

test_static_events() {
  mount_tracefs
  append utracefs/static_events 'p:fixed/work subject:work'
  : >"$MNT/dynamic_events"
  assert_eq '' "$(cat "$MNT/dynamic_events")"
  assert_eq 'p:fixed/work subject:work' "$(own static_events)"
  put events/fixed/work/enable 1
  traced "$SUBJECT" <<<2 >/dev/null
  assert_eq 2 "$(count_records work)"
  put events/fixed/work/enable 0
  append utracefs/static_events '-:fixed/work'
  assert_eq '' "$(own static_events)"
}
