# The timings that the project started from: 256 events, with and without async. Part of run.sh.
# shellcheck shell=bash

measure_source() {
  local script=$SOURCE_DIR/scripts/timing/time-probes async enable disable remove rest periods
  fresh_mount
  use ours
  start_subject
  while read -r _ _ async enable _ disable _ remove _ rest _ periods; do
    sample "enable-$async" "$enable"
    sample "disable-$async" "$disable"
    sample "remove-$async" "$remove"
    sample "rest-$async" "$rest"
    sample "periods-$async" "$periods"
  done < <("$UTRACEFS" enter "$MNT" -- bash "$script" | grep '^async')
  hang_up
}

list_source() {
  local async step
  for async in 0 1; do
    for step in enable disable remove; do figure_row "256 events, async = $async: $step, ms" "$step-$async"; done
    figure_row "256 events, async = $async: grace periods" "periods-$async"
  done
}

report_source() {
  local async
  table '256 events, ms' Enable Disable Remove 'Then a sync' 'Grace periods'
  for async in 0 1; do
    row "async = $async" "$(figure "enable-$async")" "$(figure "disable-$async")" \
      "$(figure "remove-$async")" "$(figure "rest-$async")" "$(median "periods-$async")"
  done

  echo
  if [[ -z ${TIMING_SCRIPT-} ]]; then
    echo "Linux 6.12 is skipped: set TIMING_SCRIPT to the cover letter's script."
  elif "$SOURCE_DIR/tests/oracle/linux-vm" "$TIMING_SCRIPT" >linux.out 2>&1; then
    echo "That script on Linux 6.12's kprobes, emulated:"
    grep -E '^(Probes|Enable|Disable|Remove|real)' linux.out
  else
    echo "Linux 6.12 is skipped: $(tail -n 1 linux.out)"
  fi
}
