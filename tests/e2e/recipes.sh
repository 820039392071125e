#!/bin/bash
# Runs each recipe of docs/recipes.md, from the page's own text, on a live redis or python.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

PAGE=$SOURCE_DIR/docs/recipes.md

# run_block HEADING N: runs the Nth shell block under that heading, in the mount.
run_block() {
  local block
  block=$(awk -v heading="## $1" -v wanted="$2" '
    /^## / { inside = index($0, heading) == 1 }
    /^```/ { copying = inside && $0 == "```sh" && ++count == wanted; next }
    copying' "$PAGE")
  [[ $block ]] || fail "no block $2 under '$1'"
  assert_eq '' "$(grep -vE '^(echo|cat|#) ' <<<"$block")" 'commands other than echo and cat'
  (cd "$MNT" && sh -ec "$block") || fail "$(<"$MNT/error_log")"
}

redis() { redis-cli -s "$TMP/socket" "$@"; }

attach_to_redis() {
  require redis-server redis-cli
  mount_tracefs
  spawn redis-server --port 0 --unixsocket "$TMP/socket" --save '' --logfile "$TMP/log" \
    --enable-debug-command yes
  wait_until test -S "$TMP/socket"
  wait_until prints PONG redis ping
  "$UTRACEFS" attach "$MNT" "$PID"
}

test_every_recipe_has_a_test() {
  assert_eq "$(grep -c '^## .*?$' "$PAGE")" "$(grep -c '^test_recipe_' "$SOURCE_DIR/tests/e2e/recipes.sh")"
}

test_recipe_missing_files() {
  dpkg-query -s libc6-dbg >/dev/null 2>&1 || unavailable libc6-dbg
  mount_tracefs
  start_traced sleep 1000
  run_block 'Which files' 1
  traced cat /dev/null /no/such/file /no/such/file 2>/dev/null || true
  assert_match 'file: /no/such/file +\} hitcount: +2$' "$(run_block 'Which files' 2)"
  assert_no_match /dev/null "$(run_block 'Which files' 2)"
}

test_recipe_latency() {
  attach_to_redis
  run_block 'How long' 1
  redis -r 500 incr counter >/dev/null
  redis debug sleep 0.07 >/dev/null
  local answer
  answer=$(run_block 'How long' 2)
  assert_match 'Hits: 501$' "$answer"
  assert_match 'usecs: ~ 2\^(1[7-9]|2.) }' "$answer"
}

test_recipe_allocations() {
  attach_to_redis
  run_block 'Who allocates' 1
  redis setrange big 3000000 x >/dev/null
  local largest
  largest=$(run_block 'Who allocates' 2 | sed '/hitcount: /q' | tr -s ' \n' ' ')
  assert_match 'malloc\+.* setrangeCommand\+.* call\+.* size: ~ 2\^22.* size: 30000[0-9]{2} $' "$largest"
}

test_recipe_first_slow_call() {
  attach_to_redis
  run_block 'What led up' 1
  printf '%s\n' 'get before' 'debug sleep 0.06' 'get after' | redis >/dev/null
  local answer
  answer=$(run_block 'What led up' 2)
  assert_eq 0 "$(head -n 1 <<<"$answer")" tracing_on
  assert_match ' took: usecs=([5-9][0-9]{4}|[0-9]{6,})$' "$(tail -n 1 <<<"$answer")"
  assert_no_match 'key="after"' "$answer"
  # On a busy machine an earlier command can be the first slow one.
  (($(grep -c ' command: ' <<<"$answer") < 3)) || assert_match 'key="before"' "$answer"
}

test_recipe_hot_keys() {
  attach_to_redis
  run_block 'Which keys' 1
  redis -r 7 get lukewarm >/dev/null
  redis -r 40 get hot >/dev/null
  assert_match '^\{ key: hot \} hitcount: 40 \{ key: lukewarm \} hitcount: 7 $' \
    "$(run_block 'Which keys' 2 | grep '^{' | tr -s ' \n' ' ')"
}

test_recipe_exceptions() {
  require /usr/bin/python3
  mount_tracefs
  converse /usr/bin/python3 -uc '
print("ready")
while input() != "quit":
    for _ in range(25):
        try: {}["key"]
        except KeyError: pass
    try: 1 // 0
    except ZeroDivisionError: print("done")'
  "$UTRACEFS" attach "$MNT" "$PID"
  run_block 'Which exceptions' 1
  tell go
  local answer
  answer=$(run_block 'Which exceptions' 2)
  assert_match 'type: KeyError +\} hitcount: +25$' "$answer"
  assert_match 'type: ZeroDivisionError +\} hitcount: +1$' "$answer"
  hang_up
}

run_tests "$@"
