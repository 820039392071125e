#!/bin/bash
# fault.sh CASE: runs a case of tests/faults, or skips it if the machine lacks what it needs.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/harness.sh"

require_fuse
require_root
# Its downloads come first, so that a missing mirror is not taken for the fault.
while read -r suite package; do
  require_debian_package "$suite" "$package"
done < <(sed -n 's/.*debian-package" \([a-z]*\) \([a-z0-9-]*\).*/\1 \2/p' "$SOURCE_DIR/tests/faults/cases/$1.sh")

UTRACEFS=$UTRACEFS "$SOURCE_DIR/tests/faults/run" "$1" || fail "the outcome is not the right one"
