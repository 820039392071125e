#!/bin/bash
# What was written against a release works with today's install. tests/compat has a folder for each
# release, which is never changed to suit a later one.
TIME_LIMIT=300
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

test_users_of_the_library_build_and_run() {
  cmake --install "$BUILD_DIR" --prefix "$TMP/prefix" >/dev/null
  cmake -S "$SOURCE_DIR/tests/compat/28bd611" -B users -DCMAKE_PREFIX_PATH="$TMP/prefix" >/dev/null
  cmake --build users >/dev/null
  users/headers
  assert_eq $'ready\n123\n123 calls\nthe probe is reclaimed' \
    "$(users/count_calls doubler twice "$PROGRAMS/doubler" <<<'call 123')"
}

run_tests "$@"
