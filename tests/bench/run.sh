#!/bin/bash
# The body of scripts/bench. A part called NAME has these functions:
#
#   measure_NAME  takes the samples of one round, number $ROUND, with the command $UTRACEFS
#   list_NAME     calls figure_row for each of utracefs's own figures
#   report_NAME   optional; prints tables with the peers' figures, in place of that list
# shellcheck disable=SC2034
TIME_LIMIT=3600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

for file in figures tracers teardown hits throughput processes pool source load profile profile_agreement dwarf kernel; do
  # shellcheck source=/dev/null
  . "$SOURCE_DIR/tests/bench/$file.sh"
done

BESIDE=${BESIDE-} SHORT=${SHORT-}
declare -A MOST_ROUNDS=([pool]=3 [workers]=$((SHORT ? 1 : 3)) [flood]=$((SHORT ? 1 : 3)) [names]=1 [agreement]=1 [dwarf]=3 [kernel]=3)
[[ -z ${ROUNDS-} ]] || unset "MOST_ROUNDS[pool]" "MOST_ROUNDS[workers]" "MOST_ROUNDS[flood]"
ROUNDS=${ROUNDS:-$((SHORT ? 3 : 7))}

# measure_with PART this|other
measure_with() {
  local SIDE=$2 MEASURED=$BUILD_DIR
  [[ $2 == this ]] || MEASURED=$BESIDE
  local UTRACEFS=$MEASURED/bin/utracefs
  "measure_$1"
  [[ -z $DAEMON ]] || unmount_tracefs
}

run_part() {
  local sides=(this) side
  [[ -z $BESIDE ]] || sides+=(other)
  for ((ROUND = 0; ROUND < ROUNDS && ROUND < ${MOST_ROUNDS[$1]-ROUNDS}; ROUND++)); do
    for side in "${sides[@]}"; do measure_with "$1" "$side"; done
    sides=("${sides[@]:1}" "${sides[0]}") # neither is always the first
  done

  if [[ $BESIDE ]]; then
    table "$1" 'This build' 'The other' 'This over the other' Better
    "list_$1"
  elif declare -F "report_$1" >/dev/null; then
    "report_$1"
  else
    table "$1" utracefs
    "list_$1"
  fi
}

(($#)) || set -- teardown hits throughput processes pool source flood pauses workers execs signal names profile table agreement dwarf
for part; do declare -F "measure_$part" >/dev/null || fail "there is no part called $part"; done

echo "$(awk -F ': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) CPUs, Linux $(uname -r)"
echo "Each figure is a median, with its range. A ratio is the median of the ratios of paired runs."
if [[ -z $BESIDE && $* =~ teardown|hits|throughput ]]; then open_kernel; fi
for part; do run_part "$part"; done
