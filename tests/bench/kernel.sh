# 256 real kprobes, through `--kernel` and on the kernel's own tracefs. Part of run.sh.
#
# Each round boots an emulated machine for each kernel, and times both in that one boot.
# shellcheck shell=bash

declare -A KERNEL_NAMES=([host]='Linux 6.12' [sid]='the newest Linux')

measure_kernel() {
  local suite name value
  for suite in host sid; do
    while read -r _ name value; do
      sample "$suite-$name" "$value"
      [[ $name != *-remove ]] ||
        sample "$suite-${name%-*}-both" "$value + $(latest "$suite-${name%-*}-disable")"
    done < <(UTRACEFS_BUILD=$MEASURED "$SOURCE_DIR/scripts/check-kernel-mode" --figures \
      --suite "$suite" teardown | grep '^figure ')
  done
}

list_kernel() {
  local suite
  for suite in host sid; do
    figure_row "256 kprobes on ${KERNEL_NAMES[$suite]}: disable and remove, ms" "$suite-ours-both"
    figure_row "256 kprobes on ${KERNEL_NAMES[$suite]}: until the kernel is clean, ms" "$suite-ours-clean"
  done
}

report_kernel() {
  local suite
  table '256 kprobes, emulated, ms' 'Disable and remove' "On the kernel's tracefs" 'Times as fast' \
    'Then until the kernel is clean'
  for suite in host sid; do
    row "${KERNEL_NAMES[$suite]}" "$(figure "$suite-ours-both")" "$(figure "$suite-linux-both")" \
      "$(ratio "$suite-linux-both" "$suite-ours-both")" "$(figure "$suite-ours-clean")"
  done
}
