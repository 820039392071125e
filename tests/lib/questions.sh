# For tests of `utracefs list`, `trace`, `graph` and `profile`. Source it after harness.sh.
# shellcheck shell=bash disable=SC2034

require_fuse
require jq xmllint
KNOWN=$PROGRAMS/known_calls
HOSTILE='</text><script>alert(1)</script>]]> a;b&c'
AREA='shapes::Box<int>::area(int, char const*) const'

# ask ARGUMENT...: runs utracefs, which must succeed, with its output in ./out and ./err.
ask() { "$UTRACEFS" "$@" >out 2>err || fail "status $? from utracefs $*:"$'\n'"$(<err)"; }

# start_asking ARGUMENT...: the same in the background, as $ASKER. Returns once it traces.
start_asking() {
  local partner=${PID-}
  : >err
  spawn "${ASKING_AS[@]}" "$UTRACEFS" "$@" >out 2>err
  ASKER=$PID PID=$partner
  wait_until is_tracing
}
ASKING_AS=()

is_tracing() {
  ! grep -q '^utracefs: tracing ' err || return 0
  ! has_ended "$ASKER" || fail "utracefs ended: $(<err)"
  return 1
}

# Presses Ctrl-C.
stop_asking() {
  kill -INT "$ASKER"
  finish "$ASKER"
}

# assert_json FILE FILTER: jq finds FILTER true of the file, whose lines make an array if it has
# more than one value.
assert_json() {
  jq -es "if length == 1 then .[0] else . end | $2" "$1" >/dev/null ||
    fail "not true of $1: $2"$'\n'"$(head -c 4000 "$1")"
}

# frames_called SVG NAME: the tool tips of the flame graph's frames of that name.
frames_called() {
  xmllint --xpath "//*[local-name()='title'][starts-with(., '$2 (')]/text()" "$1"
}

assert_nothing_left() {
  assert_eq '' "$(findmnt -lnt fuse.utracefs -o TARGET | grep -F "$TMP" || true)" mounts
  assert_eq '' "$(find "$TMP" -maxdepth 1 -name 'utracefs.*')" folders
}
