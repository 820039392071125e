#!/bin/sh
# What scripts/check-kernels runs in each machine: as root, under busybox, in a folder with bin/.
bin=$PWD/bin
failures=0

# expect WHAT PATTERN TEXT
expect() {
  # shellcheck disable=SC2254
  case $3 in
    $2) echo "ok      $1" ;;
    *)
      echo "FAILED  $1: expected '$2', got '$3'"
      cat "$T/error_log"
      failures=$((failures + 1))
      ;;
  esac
}

# mount_as [PREFIX...]: serves $T, in a new working directory.
mount_as() {
  cd "$(mktemp -d)" && mkdir tracing && chown -R "$owner" . || exit
  T=$PWD/tracing
  "$@" "$bin/utracefs" mount "$T" || exit
}

# start COMMAND...: sets $pid. tell then talks to it, on descriptors 5 and 6.
start() {
  rm -f in out && mkfifo in out
  "$@" <in >out &
  pid=$!
  exec 5>in 6<out
  read -r _ <&6
}
tell() { echo "$*" >&5 && read -r _ <&6; }
finish() {
  echo quit >&5
  wait "$pid"
  expect "$1" 0 $?
}

get() { $as_user cat "$T/$1"; }
# shellcheck disable=SC2016
put() { $as_user sh -c 'echo "$1" >>"$0"' "$T/$1" "$2" || expect "writing to $1" 0 $?; }
hits() { get kprobe_profile | awk '$1 != "busy" { printf "%s=%s ", $1, $2 }'; }
counter() { get utracefs/stats | awk -v name="$1" '$1 == name { print $2 }'; }
code_of() {
  awk -v file="$bin/subject" '$2 ~ /x/ && $6 == file { sub("-", " "); print $1, $2 }' "/proc/$1/maps" | {
    read -r begin end
    dd "if=/proc/$1/mem" bs=4096 skip=$((0x$begin / 4096)) count=$(((0x$end - 0x$begin) / 4096)) 2>/dev/null | md5sum
  }
}

check_as_root() {
  owner=0 as_user=''
  mount_as
  start "$bin/subject"
  tell spin
  before=$(code_of "$pid")
  expect "attach" '' "$("$bin/utracefs" attach "$T" "$pid" 2>&1)"
  for line in 'work subject:work' 'wide subject:wide' 'busy subject:busy' 'plugin plugin.so:plugin_work'; do
    put kprobe_events "p:k/$line"
  done
  put events/k/enable 1
  expect "a jump over several instructions" '*wide* multi *' "$(get utracefs/list)"
  tell call 100
  expect "exact hits" 'work=100 wide=100 plugin=0 ' "$(hits)"
  tell fork 10
  tell plugin 5
  expect "fork and dlopen" 'work=110 wide=110 plugin=5 ' "$(hits)"
  printf 'call 7\nplugin 2\n' | "$bin/utracefs" run "$T" -- "$bin/subject" >/dev/null
  expect "run another" 'work=117 wide=117 plugin=7 ' "$(hits)"
  expect "records" 117 "$(get trace | grep -c ' work: ')"

  put events/k/enable 0
  put utracefs/sync 1
  tell call 3
  expect "disable, with the first still traced" '0 1 work=117 *' "$(counter armed_sites) $(counter targets) $(hits)"
  put events/k/enable 1
  expect "detach" '' "$("$bin/utracefs" detach "$T" "$pid" 2>&1)"
  expect "its code is as it was" "$before" "$(code_of "$pid")"
  tell drain
  finish "it has noticed nothing"
  expect "error_log" '' "$(get error_log)"
  umount "$T"
}

check_under_yama() {
  echo 1 >/proc/sys/kernel/yama/ptrace_scope
  owner=1000 as_user="$bin/setpriv --reuid=1000 --regid=1000 --clear-groups"
  mkdir -p /etc /usr/bin && echo 'user:x:1000:1000::/:/bin/sh' >/etc/passwd
  ln -s /proc/mounts /etc/mtab
  cp "$bin/fusermount3" /usr/bin && chmod 4755 /usr/bin/fusermount3
  chmod 666 /dev/fuse && chmod 755 / && chmod 1777 /tmp
  # shellcheck disable=SC2086
  {
    mount_as $as_user
    start $as_user "$bin/utracefs" run "$T" -- "$bin/subject"
    tell spin
    put kprobe_events 'p:k/work subject:work'
    put kprobe_events 'p:k/wide subject:wide'
    put events/k/enable 1
    tell call 20
    put events/k/enable 0
    put utracefs/sync 1
    put events/k/enable 1
    tell fork 4
    expect "Yama: run, enable later, fork" 'work=24 wide=24 ' "$(hits)"
    tell become 0
    put events/k/enable 0
    put utracefs/sync 1
    expect "Yama: restore in a forked child" '0 2' "$(counter armed_sites) $(counter targets)"
    put events/k/enable 1
    tell call 6
    expect "Yama: enable in a forked child" 'work=30 wide=30 ' "$(hits)"
    finish "Yama: it has noticed nothing"

    start $as_user "$bin/subject"
    expect "Yama: attach names the cause and the remedy" '*ptrace_scope is 1*utracefs run*' \
      "$($as_user "$bin/utracefs" attach "$T" "$pid" 2>&1)"
    finish "Yama: that program goes on"
  }
}

echo "Linux $(uname -r) $(grep -o 'proc_mem[^ ]*' /proc/cmdline)"
echo 0 >/proc/sys/kernel/yama/ptrace_scope
check_as_root
check_under_yama
[ "$failures" = 0 ]
