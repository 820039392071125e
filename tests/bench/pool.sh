# The object pool beside a mutex and a lock-free stack. Part of run.sh.
# shellcheck shell=bash

bench_pool() {
  local program=$BUILD_DIR/tests/bench/bench_pool name rate threads round
  if [[ ! -x $program ]]; then
    echo "The pool is skipped: it needs Google Benchmark."
    return
  fi
  for ((round = 0; round < 3; round++)); do
    while IFS=, read -r name _ _ _ _ _ rate _; do
      name=${name//\"/}
      sample "${name%%/*}-${name##*:}" "$rate / 1e6"
    done < <("$program" --benchmark_format=csv --benchmark_min_time=0.1 2>/dev/null | grep threads:)
  done
  table 'Threads' 'Pool, million pops and pushes a second' 'Mutex list' 'Lock-free stack' "Pool's share of the empty loop"
  for threads in 1 2 4 8 16 32 64; do
    row "$threads" "$(figure "pool-$threads")" "$(median "mutex-$threads")" "$(median "lifo-$threads")" \
      "$(ratio "pool-$threads" "empty-$threads" | cut -d ' ' -f 1)"
  done
}
