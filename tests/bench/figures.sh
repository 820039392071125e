# Collects samples under names, and prints rows of them. Part of run.sh.
# shellcheck shell=bash

declare -A SAMPLES
# Whose samples are meant: those of this build, or of the other that it is measured beside.
SIDE=this

# sample NAME EXPRESSION: adds the value of an awk expression.
sample() { SAMPLES[$SIDE/$1]+="$(awk "BEGIN { print $2 }") "; }

latest() { awk '{ print $NF }' <<<"${SAMPLES[$SIDE/$1]}"; }

# timed NAME COMMAND...: samples how many milliseconds it takes.
timed() {
  local start=$EPOCHREALTIME
  "${@:2}"
  sample "$1" "($EPOCHREALTIME - $start) * 1000"
}

# Reads numbers, and prints their median and range to three figures.
summarize() {
  tr ' ' '\n' | sort -g | awk '
    function short(x) { return sprintf(x >= 100 ? "%.0f" : "%.3g", x) }
    NF { value[++n] = $1 }
    END {
      if (n == 0) print "skipped"
      else if (n == 1) print short(value[1])
      else printf "%s (%s to %s)\n", short((value[int((n + 1) / 2)] + value[int(n / 2) + 1]) / 2),
        short(value[1]), short(value[n])
    }'
}

figure() { summarize <<<"${SAMPLES[$SIDE/$1]-}"; }
median() { figure "$1" | cut -d ' ' -f 1; }

# ratio NAME NAME: the first over the second, run by run.
ratio() { paired_ratio "$SIDE/$1" "$SIDE/$2"; }

paired_ratio() {
  awk -v over="${SAMPLES[$1]-}" -v under="${SAMPLES[$2]-}" 'BEGIN {
    pairs = split(over, a); others = split(under, b)
    for (i = 1; i <= pairs && i <= others; i++) if (b[i] > 0) print a[i] / b[i] }' | summarize
}

# table TITLE...: starts a Markdown table.
table() {
  echo
  row "$@"
  row "${@/*/---}"
}

row() {
  printf '| %s ' "$@"
  echo '|'
}

# compare WORK OURS PEER PEERS: a row with both figures, and how many times smaller ours is.
compare() { row "$1" "$(figure "$2")" "$3" "$(figure "$4")" "$(ratio "$4" "$2")"; }

# figure_row WORK NAME [higher]: a row with one figure, and with the other build's if there is one.
figure_row() {
  if [[ $BESIDE ]]; then
    row "$1" "$(figure "$2")" "$(SIDE=other figure "$2")" \
      "$(paired_ratio "this/$2" "other/$2" | sed s/skipped/-/)" "${3:-lower}"
  else
    row "$1" "$(figure "$2")"
  fi
}
