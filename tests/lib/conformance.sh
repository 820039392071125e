#!/bin/bash
# conformance.sh [CASE_OR_PATTERN...]: runs conformance cases on a fresh mount.
TIME_LIMIT=${TIME_LIMIT:-600}
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/harness.sh"

mount_tracefs
BUILD=$PROGRAMS/conformance LAUNCH="$UTRACEFS run $MNT --" \
  "$SOURCE_DIR/tests/conformance/run" "$MNT" "$@" || fail "Linux's output differs"
