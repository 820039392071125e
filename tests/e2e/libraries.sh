#!/bin/bash
# One build of the agent works beside older and newer C libraries and beside sanitizers.
# shellcheck disable=SC2016,SC2054 # inner shells expand their own commands; the linker's flags have commas
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

# check_traced PROGRAM [VARIABLE=VALUE]: by `run`, as a child, and with an emptied environment.
check_traced() {
  : >"$MNT/trace"
  (
    unset ASAN_OPTIONS UBSAN_OPTIONS TSAN_OPTIONS
    (($# == 1)) || export "${2?}"
    assert_eq $'ran\nstatus 0' "$(outcome "$1")"
    assert_unchanged "$1"
    assert_unchanged sh -c "$1; :"
    assert_unchanged env -i "${@:2}" "$1"
  )
  assert_eq 9 "$(count_records work)" "records of $*"
}

begin() {
  require "$@"
  mount_tracefs
  probe 'p:t/work app:work'
}

check_sanitizers() {
  local sanitizer
  begin "$1"
  for sanitizer in address thread undefined leak "${@:2}"; do
    rm -f app
    build app "$1" "-fsanitize=$sanitizer" </dev/null
    ./app >/dev/null || continue # the kernel's layout of memory may not suit it
    check_traced ./app
  done
  assert_none_named
}

test_gccs_sanitizers() { check_sanitizers gcc; }
test_clangs_sanitizers() { check_sanitizers clang-19 memory; }

test_clangs_shared_address_sanitizer() {
  begin clang-19
  build app clang-19 -fsanitize=address -shared-libasan \
    "-Wl,-rpath,$(dirname "$(clang-19 -print-file-name=libclang_rt.asan-x86_64.so)")" </dev/null
  check_traced ./app
}

LEAK='void* malloc(unsigned long); __attribute__((constructor)) void leak(void) {
  for (int i = 0; i < 9; i++) { void* volatile lost = malloc(9); lost = 0; } }'
OPTIONS='const char* __asan_default_options(void) { return "detect_leaks=0"; }'

# Each program leaks, so it ends with status 0 only if its own options have been heard.
test_a_programs_own_sanitizer_options_count() {
  begin gcc
  local first=(-Wl,--no-as-needed -L. -lfirst "-Wl,-rpath,$TMP")
  build app gcc -fsanitize=address <<<"$LEAK"
  check_traced ./app ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=1
  assert_fails 'detected memory leaks' traced env -u ASAN_OPTIONS ./app
  rm app
  build app gcc -fsanitize=address <<<"$LEAK $OPTIONS"
  check_traced ./app

  # Now the sanitizer starts before the agent does.
  rm app
  gcc -shared -Wl,-z,initfirst -o libfirst.so -x c /dev/null
  build app gcc -fsanitize=address "${first[@]}" <<<"$LEAK $OPTIONS"
  check_traced ./app
  rm app
  build app gcc -fsanitize=address "${first[@]}" <<<"$LEAK"
  check_traced ./app ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=1
}

test_a_library_that_starts_first_is_named() {
  begin gcc
  gcc -shared -fPIC -Wl,-z,initfirst -o libfirst.so -include stdlib.h -x c - \
    <<<'__attribute__((constructor)) void early(void) {}'
  gcc -shared -fPIC -o libsets.so -include stdlib.h -x c - \
    <<<'__attribute__((constructor)) void set(void) { setenv("SET", "1", 1); }'
  build app gcc -Wl,--no-as-needed -L. -lfirst -lsets "-Wl,-rpath,$TMP" <<<'extern char** environ;
    __attribute__((destructor)) void show(void) { for (char** e = environ; *e; e++) puts(*e); }'
  assert_unchanged env -i A=1 ./app
  assert_eq 3 "$(count_records work)"
  assert_named 0 '\(./app\) .*initfirst'
}

# check_glibc ROOT: the folder has a glibc with its headers and its files for linking.
check_glibc() {
  local loader folder threads=libc
  loader=$(realpath "$(find "$1/" \( -name 'ld-2.*.so' -o -name ld-linux-x86-64.so.2 \) -type f | head -n 1)")
  folder=$(dirname "$loader")
  [[ $loader != */ld-2.*.so ]] || threads=libpthread
  local compiler=(gcc "--sysroot=$1" "-B$1/usr/lib64" "-B$1/usr/lib/x86_64-linux-gnu" -fno-builtin
    "-Wl,-rpath,$folder,--disable-new-dtags" "-Wl,--dynamic-linker=$loader")
  begin gcc
  build app "${compiler[@]}" </dev/null
  check_traced ./app
  assert_none_named

  "${compiler[@]}" -shared -fPIC -o libplugin.so -x c - <<<'
    static long chosen(long n) { return n * 1000003; }
    static void* choose(void) { return chosen; }
    long picked(long) __attribute__((ifunc("choose")));
    void* dlsym(void*, const char*);
    __attribute__((constructor)) static void begin(void) { ((long (*)(long))dlsym(0, "picked"))(1); }'
  rm app
  build app "${compiler[@]}" -pthread -ldl -include dlfcn.h -include pthread.h -include string.h \
    -include unistd.h -include sys/wait.h <<<'
    void* in_thread(void* unused) { return (void*)strlen("in a thread"); }
    __attribute__((constructor)) void use_all(void) {
      pthread_t thread;
      if (pthread_create(&thread, 0, in_thread, 0) || pthread_join(thread, 0)) _exit(1);
      for (int i = 0; i < 2; i++) dlclose(dlopen("./libplugin.so", RTLD_NOW | RTLD_GLOBAL));
      if (fork() != 0) _exit(wait(0) < 0);
    }'
  probe 'p:t/picked libplugin:picked' 'r:t/length libc:strlen' "p:t/create $threads:pthread_create"
  check_traced ./app
  assert_eq '6 3' "$(count_records picked) $(count_records create)"
  assert_match 'length: \(in_thread' "$(records length)"
  assert_eq 0 "$(stat_of untraced_children)"
}

# check_debians_glibc SUITE
check_debians_glibc() {
  local package
  mkdir root
  for package in libc6 libc6-dev; do
    require_debian_package "$1" "$package"
    cp -a "$PACKAGE/." root
  done
  [[ -e root/lib ]] || ln -s usr/lib usr/lib64 root
  ln -s /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} root/usr/include
  find root -lname '/lib/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$TMP/root" {} \;
  check_glibc "$TMP/root"
}

test_glibc_2_31() { check_debians_glibc bullseye; }
test_glibc_2_41() { check_debians_glibc trixie; }

test_another_glibc() {
  [[ ${UTRACEFS_GLIBC_ROOT-} ]] || skip "UTRACEFS_GLIBC_ROOT names no system root of another glibc, such as 2.28"
  check_glibc "$UTRACEFS_GLIBC_ROOT"
}

test_a_glibc_that_is_too_old_is_named() {
  begin gcc
  build app gcc -rdynamic <<<'const char* gnu_get_libc_version(void) { return "2.27"; }'
  assert_unchanged env -i ./app
  assert_named 1 '\(./app\) .*older than 2.28'
}

run_tests "$@"
