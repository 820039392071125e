#!/bin/bash
# The short form of scripts/compare-with-gdb.
exec "$(dirname "$0")/../../scripts/compare-with-gdb" --short
