# Probes by name in a program with over 100 MB of DWARF, beside perf probe. Part of run.sh.
# shellcheck shell=bash disable=SC2016

# Ceph's largest library, from Debian's librados2 and librados2-dbg.
BIG_LIBRARY=/usr/lib/x86_64-linux-gnu/ceph/libceph-common.so.2

big_debug_file() {
  readelf -n "$BIG_LIBRARY" 2>/dev/null |
    sed -n 's|.*Build ID: \(..\)\(.*\)|/usr/lib/debug/.build-id/\1/\2.debug|p'
}

measure_dwarf() {
  [[ -e $(big_debug_file) ]] || return 0
  mount_tracefs # on any CPU, as perf is
  start_traced env LD_PRELOAD="$BIG_LIBRARY" sleep 1000
  wait_until is_loaded
  timed dwarf-first probe 'p:d/first libceph-common:"ceph_str_hash" type len'
  timed dwarf-later probe 'p:d/later libceph-common:"ceph_flags_to_mode" flags'
  timed dwarf-plain probe 'p:d/plain libceph-common:_Z18ceph_caps_for_modei'
  timed dwarf-first-line probe 'p:d/line libceph-common:ceph_hash.cc:88 hash'
  timed dwarf-later-line probe 'p:d/next libceph-common:ceph_hash.cc:89 hash'
  stop
  command -v perf >/dev/null || return 0
  timed dwarf-perf perf_defines 'ceph_str_hash type len'
  timed dwarf-perf-line perf_defines 'ceph_hash.cc:88 hash'
}

is_loaded() { grep -q 'ceph_str_hash' "$MNT/utracefs/kallsyms"; }

# It only prints the definition, so the kernel's part is not counted.
perf_defines() { HOME=$TMP perf probe -x "$BIG_LIBRARY" --definition "name=$1" >/dev/null; }

list_dwarf() {
  figure_row 'The first probe by name, ms' dwarf-first
  figure_row 'A later one, ms' dwarf-later
  figure_row 'Then the first on a line, ms' dwarf-first-line
  figure_row 'A later one on a line, ms' dwarf-later-line
  figure_row 'One that needs no DWARF, ms' dwarf-plain
}

report_dwarf() {
  local size bytes=0
  if [[ ! -e $(big_debug_file) ]]; then
    printf '\nThe part dwarf is skipped: it needs the package librados2-dbg.\n'
    return
  fi
  for size in $(readelf -tW "$(big_debug_file)" 2>/dev/null | awk -F '[ ,]+' '$2 == "ZLIB" { print $3 }'); do
    bytes=$((bytes + 0x$size))
  done
  table "Define and enable, with $((bytes / 1000000)) MB of DWARF, ms" utracefs Peer "The peer's" 'Times faster'
  compare 'The first probe by name' dwarf-first 'perf probe' dwarf-perf
  compare 'A later one' dwarf-later 'perf probe' dwarf-perf
  compare 'Then the first on a line' dwarf-first-line 'perf probe' dwarf-perf-line
  compare 'A later one on a line' dwarf-later-line 'perf probe' dwarf-perf-line
  row 'One that needs no DWARF' "$(figure dwarf-plain)" - - -
}
