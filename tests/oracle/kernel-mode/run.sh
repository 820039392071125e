#!/bin/sh
# What scripts/check-kernel-mode runs in the machine: as root, under busybox, in a folder with bin/.
# The file `settings` gives the PARTS, and the ROUNDS of redefining.
# shellcheck disable=SC2016 # $arg1 and its kin are the probe language's
PATH=$PWD/bin:$PATH
K=/sys/kernel/tracing
T=$PWD/tracing
failures=0
# shellcheck source=/dev/null
. ./settings

# expect WHAT PATTERN TEXT
expect() {
  # shellcheck disable=SC2254
  case $3 in
    $2) echo "ok      $1" ;;
    *)
      echo "FAILED  $1: expected '$2', got '$3'"
      cat "$T/error_log" 2>/dev/null
      failures=$((failures + 1))
      ;;
  esac
}
holds() { expect "$1 ($2)" 1 "$(awk "BEGIN { print ($2) }")"; }

put() { echo "$2" >>"$T/$1" || expect "writing '$2' to $1" taken refused; }
records() { grep -c -e "$1" "$T/trace"; }
counter() { awk -v name="$1" '$1 == name { print $2 }' "$T/utracefs/stats"; }
kernel_state() { cat $K/kprobe_events $K/uprobe_events $K/set_event && ls $K/instances; }
own_events() { grep -c ":utracefs_" $K/dynamic_events; }
# refusal FILE LINE: prints the writer's error, and the log.
refusal() {
  : >"$T/error_log"
  { echo "$2" >>"$T/$1"; } 2>&1
  cat "$T/error_log"
}

start_daemon() {
  utracefs mount --kernel -f "$T" &
  daemon=$!
  until [ -e "$T/trace" ]; do kill -0 $daemon && sleep 0.1 || exit; done
}
reset() {
  : >"$T/set_event"
  : >"$T/set_event_pid"
  : >"$T/dynamic_events"
  : >"$T/trace"
  : >"$T/error_log"
}

# In the folder $1, as the cover letter's script does. Sets $disable and $remove, in milliseconds.
time_256() {
  count=0
  for symbol in $symbols; do
    # Past the call that ftrace patches, which may follow an endbr64.
    if { echo "p $symbol+9" || echo "p $symbol+5"; } 2>/dev/null >>"$1/kprobe_events"; then
      count=$((count + 1))
    fi
    [ $count -lt 256 ] || break
  done
  echo 1 >"$1/events/kprobes/enable"
  listed=$(grep -vc DISABLED /sys/kernel/debug/kprobes/list)
  disable=$(subject timed "$1/events/kprobes/enable" 0)
  remove=$(subject timed "$1/kprobe_events" '')
}

part_teardown() {
  symbols=$(head -n 600 $K/available_filter_functions | grep -v '[. ]\|^__ftrace_invalid')
  time_256 "$T"
  clean=$(subject timed "$T/utracefs/sync" 1)
  expect "the kernel lists the probes" 256 "$listed"
  expect "sync waits until the kernel has none" "0 0" "$(own_events) $(wc -l </sys/kernel/debug/kprobes/list)"
  echo "figure ours-disable $disable"
  echo "figure ours-remove $remove"
  echo "figure ours-clean $clean"
  [ "$FIGURES" ] || return 0
  time_256 $K
  echo "figure linux-disable $disable"
  echo "figure linux-remove $remove"
}

part_script() {
  [ -e timing-script.sh ] || return 0
  echo "-- on utracefs" && utracefs enter "$T" -- sh "$PWD/timing-script.sh" 2>&1 | grep -v '^user\|^sys\|write error'
  put utracefs/sync 1
  echo "-- on Linux" && sh timing-script.sh 2>&1 | grep -v '^user\|^sys\|write error'
}

part_kprobes() {
  put kprobe_events 'p:w vfs_write size=$arg3:u64 name=+0(+40(+160($arg1))):string who=$comm low=$arg3:b4@0/32'
  put kprobe_events 'r:done vmlinux:vfs_write result=$retval:s64'
  put events/kprobes/enable 1
  subject writes 500 12345 >/dev/null
  put events/kprobes/enable 0
  subject writes 7 12345 >/dev/null
  expect "each write has a record" 500 "$(records 'subject-.* w: (vfs_write+0x[04]/.* size=12345 .*who="subject" low=9$')"
  expect "and one of its return" 500 "$(records ' done: (ksys_write+.* <- vfs_write) result=12345$')"
  expect "the list names the mechanism" "*vmlinux:vfs_write+0x0 kprobe disabled 0 kprobes/w*" "$(cat "$T/utracefs/list")"
  expect "enter has the kernel's symbols" 1 "$(utracefs enter "$T" -- grep -c ' vfs_write$' /proc/kallsyms)"
  reset

  put kprobe_events 'p:open do_sys_openat2 path=+0($arg2):string bad=+0(\0):string first=+u0($arg2):char[2] now=@jiffies at=%ip:symbol'
  put kprobe_events 'p:named vfs_write count file->f_flags'
  put kprobe_events 'p:all vfs_write $arg*'
  put kprobe_events 'p:many/ vmlinux:vfs_write* size=$arg3:u64'
  put set_event 'kprobes:* many:*'
  cat /no/such/file 2>/dev/null
  subject writes 3 777 >/dev/null
  expect "strings, arrays and symbols" 1 "$(records "path=\"/no/such/file\" bad=(fault) first={'/','n'} now=0x[1-9a-f].* at=do_sys_openat2+")"
  expect "arguments by name" "3 3" "$(records 'named: .* count=777 ') $(records 'all: .* file=0x.* count=777 pos=0x')"
  expect "a pattern" 3 "$(records 'p_vfs_write_0: .* size=777$')"
  reset

  expect "an unknown symbol" "*Invalid probed address or symbol*" "$(refusal kprobe_events 'p no_such_function')"
  expect "the kernel's words" "*Probe point is not an instruction boundary*" "$(refusal kprobe_events 'p vfs_write+1')"
  expect "and its errno" "*Invalid or incomplete multibyte*" "$(sh -c "echo 'p vfs_write+1' >>$T/kprobe_events" 2>&1)"
  expect "the caret is under its argument" "*This field is not found*
$(printf '%30s' ^)" "$(refusal kprobe_events 'p vfs_write count file->none')"
  expect "what it cannot fetch" '*cannot fetch $duration*' "$(refusal kprobe_events 'r vfs_write $duration')"
  expect "nothing is defined" "" "$(cat "$T/kprobe_events")"

  put kprobe_events 'r1:nap hrtimer_nanosleep'
  put events/kprobes/nap/enable 1
  for _ in 1 2 3 4; do subject writes 1 1 900000 >/dev/null & naps="$naps $!"; done
  # shellcheck disable=SC2086
  wait $naps
  expect "misses are counted" 4 "$(awk '$3 > 0 { print $2 + $3 }' "$T/kprobe_profile")"
  reset
}

part_redefine() {
  # Removing an event empties the buffers that had it, so this one counts in a histogram.
  put kprobe_events 'p:stays vfs_write size=$arg3:u64'
  put events/kprobes/stays/trigger 'hist:keys=size if size == 4321'
  subject writes 0 4321 10000 >made &
  writer=$!
  round=0 wrong=0
  while [ $round -lt "$ROUNDS" ]; do
    round=$((round + 1))
    put kprobe_events "p:again vfs_write round=\\$round:u32 size=\$arg3:u64"
    put events/kprobes/again/filter 'size == 13'
    put events/kprobes/again/enable 1
    echo twelve-bytes >/dev/null
    put events/kprobes/again/enable 0
    echo twelve-bytes >/dev/null
    seen=$(sed -n 's/.* again: .*) //p' "$T/trace")
    [ "$seen" = "round=$round size=13" ] || wrong=$((wrong + 1))
    put kprobe_events -:again
    [ $((round % 5)) != 0 ] || [ $round -gt 50 ] || put utracefs/sync 1
  done
  kill $writer && wait $writer
  expect "$ROUNDS definitions of one name have only their own records" 0 $wrong
  expect "removals cost another probe no hit, and double none" "*hitcount: *[ ]$(cat made)
*" "$(grep -A1 'size:' "$T/events/kprobes/stays/hist")
"
  : >"$T/events/kprobes/stays/trigger"
  reset
}

part_losses() {
  put utracefs/sync 1 # the records of events that are on their way out would count too
  put kprobe_events 'p:w vfs_write size=$arg3:u64 a=+0($arg2):u64[64] b=+0($arg2):u64[64] c=+0($arg2):u64[64]'
  put events/kprobes/w/enable 1
  before=$(counter lost_events)
  kill -STOP $daemon
  taskset 1 subject writes 4000 4321 >/dev/null
  kill -CONT $daemon
  put events/kprobes/w/enable 0
  lost=$(($(counter lost_events) - before))
  hits=$(awk '{ print $2 }' "$T/kprobe_profile")
  holds "what the kernel overwrites is counted" "$lost > 500 && $lost + $hits >= 4000 && $lost + $hits < 4020"
  expect "also in its CPU's stats" "*dropped events: $lost
*" "$(cat "$T/per_cpu/cpu0/stats")"
  reset
}

part_timeline() {
  put kprobe_events 'p:in subject:read_one'
  put kprobe_events 'r:out subject:read_one'
  put set_event 'kprobes:* syscalls:sys_enter_read syscalls:sys_exit_read sched:sched_switch'
  utracefs run "$T" -- subject read &
  pid=$!
  wait $pid
  : >"$T/set_event"
  order=$(awk -v pid=$pid '
    $1 == "subject-" pid && $5 == "in:" { inside = 1 }
    !inside { next }
    $5 == "sched_switch:" { if ($0 ~ "prev_pid=" pid " .*prev_state=S") print "away"; if ($0 ~ "next_pid=" pid " ") print "back"; next }
    $1 == "subject-" pid { print $5; if ($5 == "out:") exit }' "$T/trace" | tr '\n' ' ')
  expect "entry, system call, switches and return" "in: *sys_read(fd: *away back *sys_read *out: " "$order"
  expect "times never go back" 0 "$(awk '!/^#/ { t = $4 + 0; if (t < last) n++; last = t } END { print n + 0 }' "$T/trace")"
  expect "the daemon's work is left out" "0 0" \
    "$(records ' utracefs.*-'$daemon' .*sys_read') $(records 'prev_comm=swapper.*next_comm=utracefs-drain')"
  reset

  fields() { grep -v '^ID\|^$' "$1/events/$2/format"; }
  for event in sched/sched_switch syscalls/sys_enter_openat block/block_rq_issue raw_syscalls/sys_enter; do
    expect "the format of $event" "$(fields $K $event | md5sum)" "$(fields "$T" $event | md5sum)"
  done
  put synthetic_events 'woke u64 delay'
  put events/sched/sched_waking/trigger 'hist:keys=pid:at=common_timestamp if comm == "subject"'
  put events/sched/sched_switch/trigger 'hist:keys=next_pid:delay=common_timestamp-$at:onmatch(sched.sched_waking).woke($delay)'
  put events/syscalls/sys_enter_write/filter 'count == 999'
  put set_event 'synthetic:woke syscalls:sys_enter_write'
  subject writes 160 999 20000 >/dev/null
  expect "a filter" 160 "$(records 'sys_write(fd: 3, buf: 0x.*, count: 0x3e7)')"
  holds "histograms and a synthetic event" "$(records 'woke: delay=') >= 3"
  : >"$T/set_event"
  : >"$T/events/sched/sched_switch/trigger"
  : >"$T/events/sched/sched_waking/trigger"
  reset

  expect "trace --kernel keeps to its program" 20 "$(
    subject writes 0 555 5000 >/dev/null &
    utracefs trace --kernel 'vfs_write size=$arg3:u64' -- subject writes 20 555 2>/dev/null | grep -c size=555
    kill $!
  )"
}

part_off_cpu() {
  utracefs profile --kernel --json sleeper spinner -- subject split >profile.json 2>/dev/null
  # share FUNCTION PART: of its total time.
  share() {
    tr '{' '\n' <profile.json | awk -v name="\"$1\"" -v part="\"$2_ns\":" '
      function after(key) { return substr($0, index($0, key) + length(key)) + 0 }
      index($0, name) { print after(part) / after("\"total_ns\":") }'
  }
  holds "a function that sleeps is blocked" "$(share sleeper blocked) > 0.7 && $(share sleeper running) < 0.15"
  holds "one that spins beside a rival runs or waits" \
    "$(share spinner blocked) < 0.1 && $(share spinner running) > 0.1 && $(share spinner runnable) > 0.1"
  expect "graph shows the system call and the switch" \
    "*read_one() {*sys_read() {*[[]blocked]*[[]runnable]*} /* sys_read */*} /* read_one */*" \
    "$(utracefs graph --kernel read_one -- subject read 2>&1)"
}

part_uprobes() {
  put kprobe_events 'p:in grower:main.descend level=$arg1:s64 mark=$arg2:s64'
  put kprobe_events 'r:out grower:main.descend sum=$retval:s64'
  put events/kprobes/enable 1
  expect "Go runs unharmed" 1200 "$(utracefs run "$T" -- grower)"
  expect "an entry and a return for each call" "1200 1200" \
    "$(records 'in: (main.descend+0x0/.* mark=77$') $(records 'out: (main.* <- main.descend)')"
  expect "with Go's registers" "8 8" "$(records 'level=150 ') $(records 'sum=150$')"
  reset

  for program in static musl; do
    put kprobe_events "p:in $program:work number=\$arg1:s64 word=+0(\$arg2):string total=@total:s64"
    put kprobe_events "r:out $program:work result=\$retval:s64"
    put events/kprobes/enable 1
    utracefs run "$T" -- $program fork 100
    expect "$program: exact counts, in a child too" "400 400 2 2" \
      "$(records ' in: ') $(records ' out: ') $(records 'number=100 word="word" total=198$') $(records 'result=200$')"
    reset
  done

  rm -f in out && mkfifo in out
  static serve <in >out &
  pid=$!
  exec 5>in 6<out
  read -r _ <&6
  utracefs attach "$T" $pid
  put kprobe_events 'p:in work'
  put kprobe_events 'r:jump ends_with_jump result=$retval:s64'
  put events/kprobes/enable 1
  expect "the list names the mechanisms" "*static:work+0x0 uprobe armed $pid *uretprobe armed*" "$(cat "$T/utracefs/list")"
  expect "no probe within an instruction" "*not an instruction boundary*" "$(refusal kprobe_events 'p work+1')"
  expect "no return probe on setjmp" "*could kill this program*" "$(refusal kprobe_events 'r _setjmp')"
  static calls 5
  echo 30 >&5 && read -r _ <&6
  utracefs detach "$T" $pid
  echo 30 >&5 && read -r _ <&6
  expect "only a target's hits count" "60 30" "$(records ' in: ') $(records 'jump: .* result=-2$')"
  exec 5>&- 6<&-
  wait $pid
  expect "and it is unharmed" 0 $?
  reset
  put utracefs/sync 1
  expect "sync waits for the uprobes" 0 "$(own_events)"
  expect "profile refuses them" "*only \`trace\`*" "$(utracefs profile --kernel -- grower 2>&1)"
  expect "trace --kernel on Go" 8 "$(utracefs trace --kernel 'main.descend level=$arg1:s64 if level == 3' -- grower 2>/dev/null | grep -c level=3)"
}

arm_some() {
  put kprobe_events 'p:w vfs_write'
  put kprobe_events 'p:u static:work'
  put set_event 'kprobes:* sched:sched_switch'
  sleep 600 | utracefs run "$T" -- static serve >/dev/null &
  until grep -q static "$T/utracefs/targets" && [ "$(own_events)" = 2 ]; do sleep 0.1; done
}

part_cleanup() {
  umount "$T" && wait $daemon
  echo 'p:theirs/w vfs_write' >>$K/kprobe_events
  echo "p:theirs/u $PWD/bin/musl:0x1000" >>$K/uprobe_events
  echo 1 >$K/events/theirs/w/enable
  mkdir $K/instances/theirs $K/instances/utracefs_notes
  before=$(kernel_state)

  start_daemon && arm_some
  expect "another's events are not offered" "" "$(grep theirs "$T/available_events")"
  umount "$T" && wait $daemon
  expect "an unmount leaves nothing" "$before" "$(kernel_state)"

  start_daemon && arm_some
  kill -KILL $daemon && wait $daemon 2>/dev/null
  umount "$T"
  expect "SIGKILL leaves the events" 2 "$(own_events)"
  start_daemon
  expect "and the next mount clears them" 0 "$(own_events)"

  arm_some
  expect "shell --kernel" "*vfs_read*" "$(utracefs shell --kernel --run 'static serve' -- sh -c "echo p vfs_read >$K/kprobe_events && cat $K/kprobe_events" 2>&1)"
  expect "a live daemon's events stay" 2 "$(own_events)"
  kill $daemon && wait $daemon
  expect "SIGTERM leaves nothing" "$before" "$(kernel_state)"

  mkdir -m 777 plain
  chmod 666 /dev/fuse # as udev would
  expect "without the right" "*--kernel needs the right to write to $K*" \
    "$(bin/setpriv --reuid 1000 --regid 1000 --clear-groups utracefs mount --kernel plain 2>&1)"
  utracefs mount plain
  expect "without the flag" "*statically linked*--kernel*" "$(utracefs run plain -- static 2>&1)"
  expect "the kernel is left alone" "$before" "$(kernel_state)"
  umount plain
}

mkdir "$T"
start_daemon
for part in $PARTS; do
  echo "== $part, at $(cut -d . -f 1 /proc/uptime) s, on $(uname -r)"
  "part_$part"
done
[ $failures = 0 ]
