#!/bin/bash
# The short form of scripts/soak.
# labels: release-only
exec "$(dirname "$0")/../../scripts/soak" 6 1
