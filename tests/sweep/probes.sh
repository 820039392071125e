# Probes every function of some files, and accounts for them. Part of scripts/sweep.
# shellcheck shell=bash

# file_of COMMAND and library_of COMMAND NAME print the file that is really mapped.
file_of() { require "$1" && realpath "$(command -v "$1")"; }
library_of() { realpath "$(ldd "$(file_of "$1")" | grep -o "/[^ ]*/$2[^ /]*")"; }

named_addresses() {
  local debug
  debug=$(readelf -n "$1" 2>/dev/null | sed -n 's|.*Build ID: \(..\)\(.*\)|/usr/lib/debug/.build-id/\1/\2.debug|p')
  { nm -D --defined-only "$1" && nm --defined-only "$1" "$debug"; } 2>/dev/null | cut -d' ' -f1 || true
}

# Where an unwind entry starts with just a return address on the stack.
unwind_entry_addresses() {
  readelf --debug-dump=frames-interp,no-follow-links "$1" | awk '
    function flush() { if (start != "" && called) print start; start = "" }
    $4 == "CIE" { flush(); common = "cie=" $1 }
    $4 == "FDE" { flush(); common = ""; start = substr($6, 4, 16); called = initial[$5] }
    common != "" && $1 ~ /^0+$/ { initial[common] = $2 == "rsp+8" }
    $1 "" == start { called = $2 == "rsp+8" }
    END { flush() }'
}

unnamed_addresses() {
  comm -23 <(unwind_entry_addresses "$1" | sort -u) <(named_addresses "$1" | sort -u)
}

# sampled_addresses FILE COUNT: about that many instructions, evenly spread, but for padding.
sampled_addresses() {
  objdump -d --no-show-raw-insn -j .text "$1" |
    awk '/^ *[0-9a-f]+:/ && !/nop|int3|xchg +%ax,%ax/ { sub(":", "", $1); print $1 }' >instructions
  awk -v step=$(($(wc -l <instructions) / $2 + 1)) 'NR % step == 0' instructions
}

# define_at KIND GROUP FILE: an event for each address that it reads.
define_at() {
  local offset base address
  read -r offset base < <(readelf -lW "$3" | awk '$1 == "LOAD" && / R E / { print $2, $3 }')
  while read -r address; do
    printf '%s:%s/%s_%s %s:0x%x\n' "$1" "$2" "$1" "$address" "$3" $((0x$address - base + offset))
  done >>"$MNT/uprobe_events"
}

# probe_functions FILE NUMBER
probe_functions() {
  local kind event=''
  unnamed_addresses "$1" >unnamed
  for kind in p r; do
    # A large file has more functions than there can be events, so its named ones share one.
    (($(stat -c %s "$1") < 20000000)) || event=${kind}_named
    define "$kind:$kind$2/$event ${1##*/}:*"
    define_at "$kind" "$kind$2" "$1" <unnamed
  done
}

# probe_everything FILE...: each must be loaded in a target. The Nth's groups are pN and rN.
probe_everything() {
  local index
  FILES=("$@")
  for index in "${!FILES[@]}"; do
    if [[ $INSIDE ]]; then
      sampled_addresses "${FILES[index]}" $((60000 / $#)) | define_at p "p$index" "${FILES[index]}"
    else
      probe_functions "${FILES[index]}" "$index"
    fi
  done
  # It reports a refusal, if there is any, and enables the rest.
  put events/enable 1 2>/dev/null || true
}

# Prints each file's shares, and fails unless $LEAST_ENTRIES and $LEAST_RETURNS percent of all
# functions took those probes. A cold part is no function.
report_shares() {
  awk -v names="${FILES[*]##*/}" -v entries="${LEAST_ENTRIES:-99}" -v returns="${LEAST_RETURNS:-98}" '
    $2 ~ /\.cold/ { next }
    {
      key = $6 $2 substr($1, 14)  # The same in every target.
      group[key] = substr($6, 1, index($6, "/") - 1)
      if ($4 == "armed") { patch[key] = $3; next }
      why[key] = $4 == "refused" ? substr($0, index($0, " " $6 " ") + length($6) + 2) : $4
      sub(/.*(safely|be probed): /, "", why[key])
    }
    END {
      for (key in group) {
        g = group[key]; kind = substr(g, 1, 1)
        total[g]++; total[kind]++
        if (key in why) { notes[g, why[key]]++; continue }
        armed[g]++; armed[kind]++
        if (kind == "p") kinds[g, patch[key]]++
      }
      count = split(names, name, " ")
      split("jump relay push+jump push+relay multi", order, " ")
      for (i = 0; i < count; i++) for (k = 0; k < 2; k++) {
        g = (k ? "r" : "p") i
        if (!total[g]) continue
        printf "%s, %s: %d of %d (%.2f%%)", name[i + 1], k ? "returns" : total["r"] ? "entries" : "instructions", armed[g], total[g], 100 * armed[g] / total[g]
        for (o = 1; o <= 5 && !k; o++) printf "%s %s %d", o == 1 ? ";" : ",", order[o], kinds[g, order[o]]
        print ""
        for (note in notes) if (index(note, g SUBSEP) == 1) printf "%8d %s\n", notes[note], substr(note, length(g) + 2)
      }
      if (!total["r"]) exit !armed["p"]
      printf "in all: %.2f%% of entries, %.2f%% of returns\n", 100 * armed["p"] / total["p"], 100 * armed["r"] / total["r"]
      exit 100 * armed["p"] < entries * total["p"] || 100 * armed["r"] < returns * total["r"]
    }' "$MNT/utracefs/list" || fail "too few functions took a probe"
}

# Compares the files `expected` and `actual`, and makes sure that the probes were at work.
expect_same_results() {
  [[ -s expected ]] || fail "the workload has no results"
  diff expected actual >&2 || fail "the probes changed the results"
  local fired returned
  read -r fired returned < <(cat "$MNT"/[ku]probe_profile | awk '
    { name = $1 ~ /^\// ? $2 : $1; hits = $1 ~ /^\// ? $3 : $2 }
    hits > 0 { count[substr(name, 1, 1)]++ }
    END { print count["p"] + 0, count["r"] + 0 }')
  echo "same results; $fired probes and $returned return probes fired"
  assert_that "$fired > 50"
  [[ $INSIDE ]] || assert_that "$returned > 50"
  # A new process waits only so long for its probes, and a large file's take longest to arm.
  if grep -qw p_named "$MNT/kprobe_profile"; then
    assert_that "$(grep -cE '^ *p_named +[1-9]' "$MNT/kprobe_profile") > 50" "the large file's probes that fired"
  fi
  assert_eq 0 "$(stat_of dropped_targets)" dropped_targets
  assert_eq 0 "$(stat_of stale_reads)" stale_reads
}
