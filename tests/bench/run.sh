#!/bin/bash
# The body of scripts/bench. Each part is a function bench_NAME in NAME.sh.
TIME_LIMIT=3600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

ROUNDS=${ROUNDS:-7}
for file in figures tracers teardown hits throughput processes pool source; do
  # shellcheck source=/dev/null
  . "$SOURCE_DIR/tests/bench/$file.sh"
done

echo "$(awk -F ': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) CPUs, Linux $(uname -r)"
echo "Each figure is a median, with its range. A ratio is the median of the ratios of paired runs."
open_tracers
(($#)) || set -- teardown hits throughput processes pool source
for part; do
  declare -F "bench_$part" >/dev/null || fail "there is no part called $part"
  "bench_$part"
done
