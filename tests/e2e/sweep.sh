#!/bin/bash
# The short form of scripts/sweep.
exec "$(dirname "$0")/../../scripts/sweep" --short redis_run nginx_attached
