#!/bin/bash
# selftests.sh [NAME...]: Linux's ftrace selftests, unchanged, from Debian's source package.
#
# A test passes if every run of it does, in an instance too. $SELFTESTS may name a copy of
# tools/testing/selftests/ftrace that is already unpacked. With $VERBOSE set, failures show their log.
TIME_LIMIT=800 OWN_NETWORK=1
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

readonly ARCHIVE=/usr/src/linux-source-6.12.tar.xz LEAST_TO_PASS=81

unpack() {
  [[ -r $ARCHIVE ]] || unavailable "the package linux-source-6.12"
  SELFTESTS=$TMP/ftrace
  tar -x -I 'xz -T0' -f "$ARCHIVE" --strip-components=4 --wildcards '*/tools/testing/selftests/ftrace'
}

start_stand_in_kernel() {
  export STAND_IN_SOCKET=$TMP/kernel
  ON_STAND_IN=(env "LD_PRELOAD=$PROGRAMS/libkernel_hooks.so" "$UTRACEFS" run "$MNT" --)
  spawn "${ON_STAND_IN[@]}" "$PROGRAMS/kernel_image"
  wait_until test -S "$STAND_IN_SOCKET"
  cat "$SOURCE_DIR/tests/selftests/static_events" >>"$MNT/utracefs/static_events"
}

# Prints pass, fail or unsupported.
run_selftest() {
  local verdicts
  rm -rf logs
  verdicts=$(timeout 100 "$UTRACEFS" enter "$MNT" -- "${ON_STAND_IN[@]}" \
    "$SELFTESTS/ftracetest" --logdir "$TMP/logs" "$SELFTESTS/test.d/$1.tc" 2>&1 </dev/null) || true
  if grep -qE '\[(FAIL|UNDEFINED)\]' <<<"$verdicts" || [[ $verdicts != *'# of passed'* ]]; then
    echo fail
  elif grep -qE '\[(UNSUPPORTED|UNRESOLVED|UNTESTED)\]' <<<"$verdicts"; then
    echo unsupported
  else
    echo pass
  fi
}

require ping
[[ ${SELFTESTS-} ]] || unpack
mount_tracefs
start_stand_in_kernel

declare -A passed=([core]=0 [all]=0) total=([core]=0 [all]=0)
while read -r class name; do
  (($# == 0)) || [[ " $* " == *" ${name##*/} "* ]] || continue
  result=$(run_selftest "$name")
  printf '%-12s%-8s%s\n' "$result" "$class" "$name"
  for sum in "$class" all; do
    total[$sum]=$((${total[$sum]-0} + 1))
    [[ $result != pass ]] || passed[$sum]=$((${passed[$sum]-0} + 1))
  done
  if [[ $result != pass && (${VERBOSE-} || $class == core) ]]; then
    tail -q -n "${VERBOSE:-15}" logs/*-log.* | cut -c-200 | sed 's/^/    /' || true
  fi
done <"$SOURCE_DIR/tests/selftests/list"

echo "${passed[core]} of ${total[core]} core tests pass, and ${passed[all]} of all ${total[all]}"
assert_that "${total[all]} > 0" "the number of tests"
assert_eq "${total[core]}" "${passed[core]}" "core tests"
assert_that "${passed[all]} >= $(($# ? total[all] : LEAST_TO_PASS))"
