# What the scripts share. Source it first: it answers --help with the script's opening comment.
# shellcheck shell=bash

SCRIPT=$(realpath "$0")

print_help() { sed -n '1d; /^# shellcheck/q; /^#/!q; s/^# \?//p' "$SCRIPT"; }

die() {
  echo "${SCRIPT##*/}: $*" >&2
  exit 1
}

wrong_usage() {
  print_help >&2
  exit 2
}

# Stops the script, with the remedy, unless this user can open /dev/fuse.
check_fuse() {
  [[ -c /dev/fuse ]] || die "there is no /dev/fuse. Load the module with 'sudo modprobe fuse', or" \
    "start the container with '--device /dev/fuse --cap-add SYS_ADMIN'."
  { : <>/dev/fuse; } 2>/dev/null || die "this user cannot open /dev/fuse, whose usual mode is 666." \
    "Run this with sudo. In a container, start it with '--device /dev/fuse --cap-add SYS_ADMIN'."
}

# configure FOLDER [CMAKE_OPTION...]: from the top of the tree. A new FOLDER gets a unity build.
configure() {
  local first_time=()
  # With few processors, each library compiles soonest as one file.
  [[ -e $1/CMakeCache.txt ]] || first_time=(-G Ninja -DBUILD_TESTING=OFF -DCMAKE_UNITY_BUILD=ON
    "-DCMAKE_UNITY_BUILD_BATCH_SIZE=$(($(nproc) > 3 ? 16 : 0))")
  cmake -S . -B "$1" --log-level=WARNING "${first_time[@]}" "${@:2}"
}

if [[ ${1-} == -h || ${1-} == --help ]]; then
  print_help
  exit 0
fi
