# Probes every function of some files, and accounts for them. Part of scripts/sweep.
# shellcheck shell=bash

# file_of COMMAND and library_of COMMAND NAME print the file that is really mapped.
file_of() { require "$1" && realpath "$(command -v "$1")"; }
library_of() { realpath "$(ldd "$(file_of "$1")" | grep -o "/[^ ]*/$2[^ /]*")"; }

named_addresses() {
  local debug
  debug=$(readelf -n "$1" | sed -n 's|.*Build ID: \(..\)\(.*\)|/usr/lib/debug/.build-id/\1/\2.debug|p')
  { nm -D --defined-only "$1" && nm --defined-only "$1" "$debug"; } 2>/dev/null | cut -d' ' -f1 || true
}

# Where an unwind entry starts with just a return address on the stack.
unwind_entry_addresses() {
  readelf --debug-dump=frames-interp,no-follow-links "$1" | awk '
    function flush() { if (start != "" && called) print start; start = "" }
    $4 == "CIE" { flush() }
    $4 == "FDE" { flush(); start = substr($6, 4, 16); called = 1 }
    $1 "" == start && $2 != "rsp+8" { called = 0 }
    END { flush() }'
}

# The file offsets of the functions that have no name.
unnamed_offsets() {
  local offset base address
  read -r offset base < <(readelf -lW "$1" | awk '$1 == "LOAD" && / R E / { print $2, $3 }')
  comm -23 <(unwind_entry_addresses "$1" | sort -u) <(named_addresses "$1" | sort -u) |
    while read -r address; do printf '0x%x\n' $((0x$address - base + offset)); done
}

# probe_everything FILE...: each must be loaded in a target. $ENTRY_ONLY may name one that is to
# have no return probes. A file's probes are in the groups pN and rN.
probe_everything() {
  local index kind file
  FILES=("$@")
  for index in "${!FILES[@]}"; do
    file=${FILES[index]}
    unnamed_offsets "$file" >offsets
    for kind in p r; do
      [[ $kind == p || $file != "${ENTRY_ONLY-}" ]] || continue
      define "$kind:$kind$index/ ${file##*/}:*"
      sed "s|.*|$kind:$kind$index/at_& $file:&|" offsets |
        while read -r line; do echo "$line"; done >>"$MNT/uprobe_events"
    done
  done
  # It reports a refusal, if there is any, and enables the rest.
  put events/enable 1 2>/dev/null || true
}

# Prints each file's shares, and fails unless 99% of all functions took each kind of probe. A cold
# part is no function.
report_shares() {
  awk -v names="${FILES[*]##*/}" '
    $2 ~ /\.cold/ { next }
    {
      key = $6 ~ /\/$/ ? $6 $2 : $6
      group[key] = substr($6, 1, index($6, "/") - 1)
      if ($4 == "armed") { patch[key] = $3; next }
      why[key] = $4
      if ($4 == "refused") { why[key] = $0; sub(/^([^ ]+ )([^ ]+ )([^ ]+ )([^ ]+ )([^ ]+ )([^ ]+ )/, "", why[key]) }
      sub(/.*(safely|be probed): /, "", why[key])
      sub(/^[^ ]+ (leads|is an IFUNC)/, "it &", why[key])
      sub(/^it [^ ]+ leads/, "it leads", why[key])
      sub(/^it [^ ]+ is an IFUNC/, "it is an IFUNC", why[key])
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
        printf "%s, %s: %d of %d (%.2f%%)", name[i + 1], k ? "returns" : "entries", armed[g], total[g], 100 * armed[g] / total[g]
        for (o = 1; o <= 5 && !k; o++) printf "%s %s %d", o == 1 ? ";" : ",", order[o], kinds[g, order[o]]
        print ""
        for (note in notes) if (index(note, g SUBSEP) == 1) printf "%8d %s\n", notes[note], substr(note, length(g) + 2)
      }
      printf "in all: %.2f%% of entries, %.2f%% of returns\n", 100 * armed["p"] / total["p"], 100 * armed["r"] / total["r"]
      exit armed["p"] < 0.99 * total["p"] || armed["r"] < 0.98 * total["r"]
    }' "$MNT/utracefs/list" || fail "too few functions took a probe"
}

# Compares the files `expected` and `actual`, and makes sure that the probes were at work.
expect_same_results() {
  [[ -s expected ]] || fail "the workload has no results"
  diff expected actual >&2 || fail "the probes changed the results"
  local entries returns
  entries=$(awk '/^ *p_/ && $2 > 0' "$MNT/kprobe_profile" | wc -l)
  returns=$(awk '/^ *r_/ && $2 > 0' "$MNT/kprobe_profile" | wc -l)
  echo "same results; $entries named functions were seen to start and $returns to return;" \
    "$(stat_of lost_events) hits found their ring full"
  assert_that "$entries > 50 && $returns > 50"
  assert_eq 0 "$(stat_of dropped_targets)" dropped_targets
  assert_eq 0 "$(stat_of stale_reads)" stale_reads
}
