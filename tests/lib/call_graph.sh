# For tests of the function tracers, on programs/call_graph. Source it after harness.sh.
# shellcheck shell=bash

# start_call_graph [FILTER]
start_call_graph() {
  mount_tracefs
  converse traced "$PROGRAMS/call_graph"
  put set_ftrace_filter "${1-cg_*}"
}

# graph [FOLDER]: the graph of one thread as "root(leaf() leaf())", whatever CPUs it ran on. Fails if
# an indentation is wrong.
# shellcheck disable=SC2120
graph() {
  awk -F '[|]  ' '/^#/ || NF < 2 { next }
    { line = $2; sub(/^ +/, "", line); indent = (length($2) - length(line)) / 2 }
    line ~ /^}/ { depth-- }
    indent != depth && line !~ /^\/\*/ { text = text " MISPLACED" }
    line ~ /^}/ { text = text ")"; next }
    line ~ /{$/ { depth++ }
    { sub(/^cg_/, "", line); sub(/\) {$|;$/, "", line); text = text (text ~ /(^|\()$/ ? "" : " ") line }
    END { print text }' "$MNT/${1-.}/trace"
}

# assert_graph EXPECTED COMMAND...: what the program does for that command.
assert_graph() {
  put trace ''
  tell "${@:2}"
  assert_eq "$1" "$(graph)" "the graph of '${*:2}'"
}

# column_of FILE SYMBOL COLUMN: a cell of a table in utracefs/.
column_of() {
  awk -F '\t' -v symbol="$2" -v title="$3" '
    NR == 1 { sub(/^# /, ""); for (i = 1; i <= NF; i++) at[$i] = i; next }
    $at["SYMBOL"] == symbol { print $at[title] }' "$MNT/utracefs/$1"
}

profiled() { column_of profile_functions "$@"; }
profile_stat() { awk -v name="$1" '$1 == name { print $2 }' "$MNT/utracefs/profile_stats"; }
