# Attaching, and looking at a process from outside. Source it after harness.sh.
# shellcheck shell=bash

attach() { "$UTRACEFS" attach "$MNT" "${1:-$PID}"; }
detach() { "$UTRACEFS" detach "$MNT" "${1:-$PID}"; }

# For a test that runs no code of the daemon that its neighbours do not.
release_only() { ! is_sanitized || skip "a sanitizer would see nothing new"; }

# status_of PID FIELD: the first word of a line of /proc/PID/status.
status_of() { awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"; }
count_descriptors() { find "/proc/$1/fd" -mindepth 1 | wc -l; }
count_mappings() { wc -l <"/proc/$1/maps"; }

# records_of PID EVENT: how many lines of `trace` are that thread's.
records_of() { records "$2" | awk -v tag="-$1 " 'index($0, tag) { n++ } END { print n + 0 }'; }

# changed_code PID FILE: a line for each byte of the mapped code that differs from the file, with
# its place and then its values in memory and in the file, in octal.
changed_code() {
  local range offset begin size
  read -r range offset < <(awk -v file="$(realpath "$2")" \
    '$2 ~ /x/ && $6 == file { print $1, $3 }' "/proc/$1/maps") || {
    echo "process $1 does not map $2"
    return 1
  }
  begin=$((16#${range%-*})) size=$((16#${range#*-} - 16#${range%-*}))
  local copy=(dd bs=64K 'iflag=skip_bytes,count_bytes' "count=$size" status=none)
  cmp -l <("${copy[@]}" "if=/proc/$1/mem" "skip=$begin" 2>/dev/null) \
    <("${copy[@]}" "if=$2" "skip=$((16#$offset))") || (($? == 1))
}

# The same without relays, which stay in padding: it leaves out the values of which no-ops are made.
changed_instructions() { changed_code "$@" | awk '$3 !~ /^(0|17|37|56|100|104|146|200|204|220|314)$/'; }
