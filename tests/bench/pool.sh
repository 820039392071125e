# The object pool beside a mutex and a lock-free stack. Part of run.sh.
# shellcheck shell=bash

# The other build may not have the program, so it is compiled from that build's sources.
pool_program() {
  local program=$MEASURED/tests/bench/bench_pool source
  if [[ $SIDE == other && ! -x $program ]]; then
    program=$TMP/other_pool source=$(source_of "$MEASURED")
    [[ -x $program ]] || g++ -std=c++20 -O2 -I"$source" -o "$program" "$source/tests/bench/pool.cpp" \
      -lbenchmark_main -lbenchmark -pthread
  fi
  echo "$program"
}

measure_pool() {
  local name rate
  while IFS=, read -r name _ _ _ _ _ rate _; do
    name=${name//\"/}
    sample "${name%%/*}-${name##*:}" "$rate / 1e6"
  done < <("$(pool_program)" --benchmark_format=csv --benchmark_min_time=0.1 \
    "--benchmark_filter=${BESIDE:+pool}." 2>/dev/null | grep threads:)
}

list_pool() {
  local threads
  for threads in 1 2 4 8 16 32 64; do
    figure_row "Threads: $threads; million pops and pushes a second" "pool-$threads" higher
  done
}

report_pool() {
  local threads
  table 'Threads' 'Pool, million pops and pushes a second' 'Mutex list' 'Lock-free stack' "Pool's share of the empty loop" \
    "Of a loop of prctl, as for objpool"
  for threads in 1 2 4 8 16 32 64; do
    row "$threads" "$(figure "pool-$threads")" "$(median "mutex-$threads")" "$(median "lifo-$threads")" \
      "$(ratio "pool-$threads" "empty-$threads" | cut -d ' ' -f 1)" \
      "$(ratio "wrapped-$threads" "native-$threads" | cut -d ' ' -f 1)"
  done
}
