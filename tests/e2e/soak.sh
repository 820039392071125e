#!/bin/bash
# The short form of scripts/soak.
exec "$(dirname "$0")/../../scripts/soak" 6 1
