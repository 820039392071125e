#!/bin/bash
# What is installed works without the checkout. scripts/check-install is the long form.
TIME_LIMIT=300
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# install_at PREFIX: installs elsewhere first, since the result must be relocatable.
install_at() {
  cmake --install "$BUILD_DIR" --prefix "$TMP/staging" >/dev/null
  mv staging "$1"
}

# Runs the timing script with the given command, while the checkout and the build are hidden.
check_main_job() {
  require_fuse
  cp "$BUILD_DIR/scripts/timing/timing_target" "$SOURCE_DIR/scripts/timing/time-probes" .
  unshare --mount sh -ec 'mount -t tmpfs tmpfs "$1"; mount -t tmpfs tmpfs "$2"
    "$3" shell --run ./timing_target -- ./time-probes' - "$BUILD_DIR" "$SOURCE_DIR" "$1" >timings
  assert_match '^async = 1 .* ms' "$(cat timings)"
}

test_a_moved_prefix_works() {
  install_at 'my prefix'
  check_main_job "$TMP/my prefix/bin/utracefs"
}

test_a_missing_agent_is_explained() {
  mount_tracefs
  install -D "$UTRACEFS" bin/utracefs
  assert_fails 'cannot read the agent.*install again' bin/utracefs run "$MNT" -- true
}

test_the_deb_has_its_dependencies_and_works() {
  require dpkg-shlibdeps file
  cpack --config "$BUILD_DIR/CPackConfig.cmake" -B packages >/dev/null
  for package in fuse3 'libfuse3-[34]' libdw1 liburcu8 libzydis libfmt 'libstdc\+\+6'; do
    assert_match "(^| )$package" "$(dpkg-deb --field packages/*.deb Depends)"
  done
  dpkg-deb --extract packages/*.deb root
  ls root/usr/{share/{man/man1/utracefs.1,bash-completion/completions/utracefs},lib/systemd/user} >/dev/null
  check_main_job "$TMP/root/usr/bin/utracefs"
}

test_the_example_builds_on_the_cmake_package() {
  install_at prefix
  cmake -S prefix/share/doc/utracefs/docs/example -B example -DCMAKE_PREFIX_PATH="$TMP/prefix" >/dev/null
  cmake --build example >/dev/null
  assert_eq $'ready\n123\n123 calls\nthe probe is reclaimed' \
    "$(example/count_calls doubler twice "$PROGRAMS/doubler" <<<'call 123')"
}

test_mount_t_fuse_utracefs() {
  require_root
  require_fuse
  install_at prefix
  mount --bind prefix /usr/local
  mount -t fuse.utracefs probes "$MNT"
  assert_match "^probes $MNT fuse.utracefs " "$(cat /proc/self/mounts)"
  traced true
  umount "$MNT"
  assert_fails "'ro' is not supported" mount -t fuse.utracefs -o ro probes "$MNT"
}

# A user manager would change the machine's control groups, so this runs the unit's commands.
test_the_systemd_unit_is_valid_and_its_command_serves() {
  require systemd-analyze man
  require_fuse
  install_at prefix
  mount --bind prefix /usr/local
  local unit=/usr/local/lib/systemd/user/utracefs.service
  assert_eq '' "$(XDG_RUNTIME_DIR=$TMP systemd-analyze --user verify "$unit" 2>&1 | grep utracefs)"
  run_line() { sh -c "$(sed -n "s|%t|$TMP|; s/^$1=-\?//p" "$unit")"; }
  mkdir utracefs
  run_line ExecStart
  assert_eq 1 "$(cat utracefs/tracing_on)"
  run_line ExecStop
  rmdir utracefs
}

test_the_man_page_describes_every_subcommand() {
  require man
  man --warnings -l "$SOURCE_DIR/daemon/packaging/utracefs.1" >page 2>warnings
  assert_eq '' "$(cat warnings)"
  for subcommand in $("$UTRACEFS" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
    assert_match "^ +utracefs $subcommand " "$(cat page)"
  done
}

test_completion() {
  # shellcheck source=daemon/packaging/completion.bash
  . "$SOURCE_DIR/daemon/packaging/completion.bash"
  offers() {
    COMP_WORDS=(utracefs "$@") COMP_CWORD=$#
    _utracefs
    echo "${COMPREPLY[*]}"
  }
  mount_tracefs
  start_traced sleep 600
  assert_eq attach "$(offers at)"
  assert_eq mnt "$(offers run mn)"
  assert_eq -- "$(offers run mnt '')"
  assert_eq --pid "$(offers shell --p)"
  assert_eq "$PID" "$(offers detach mnt '')"
  assert_match "\b$PID\b" "$(offers attach mnt '')"
  assert_match '\bsleep\b' "$(offers run mnt -- slee)"
}

run_tests "$@"
