#!/bin/bash
# Probes name functions, lines, markers and variables as the source does.
# shellcheck disable=SC2016
TIME_LIMIT=600
OWN_NETWORK=1
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

SOURCES=$SOURCE_DIR/tests/sources
BUILDS=('gcc -O0 -gdwarf-4' 'gcc -O2 -gdwarf-5' 'clang-19 -O0 -gdwarf-5' 'clang-19 -O2 -gdwarf-4')

# build_web 'COMPILER FLAGS' [FLAG...]
build_web() {
  local command
  read -ra command <<<"$1"
  require "${command[0]}"
  rm -f web
  "${command[@]}" -o web "$SOURCES/web.c" "${@:2}"
}

line_of() { grep -n "// at:$1$" "$SOURCES/web.c" | cut -d : -f 1; }

# expect EVENT FIELDS...: the fields of each of its records.
expect() {
  assert_eq "$(printf '%s\n' "${@:2}")" "$(records "$1" | sed 's/^[^(]*([^)]*) *//')" \
    "$1 ${BUILD-}$(tail -n 3 "$MNT/error_log")"
}

# A program that has loaded web.c, and waits.
start_web() {
  gcc -O2 -g -shared -fPIC -Dmain=web_main -o libweb.so "$SOURCES/web.c"
  mount_tracefs
  start_traced env LD_PRELOAD="$PWD/libweb.so" sleep 1000
  wait_until grep -q ' handle' "$MNT/utracefs/kallsyms"
}

# refused LINE REASON
refused() {
  assert_fails 'write error' append kprobe_events "$1"
  assert_match "$2" "$(tail -n 3 "$MNT/error_log")"
}

test_arguments_have_the_names_and_types_of_the_source() {
  mount_tracefs
  for BUILD in "${BUILDS[@]}"; do
    build_web "$BUILD"
    probe 'p:t/in web:handle flags size=req->body.length who=req->user->name:string load served' \
      'p:t/parts web:handle req->method req->urgent req->skew req->ports req->ports[1] req->weight req->user->code' \
      'r:t/out web:handle flags load req->user->id got=$retval' \
      'p:t/all web:many $arg*' 'r:t/pair web:many g p.second $retval.first product=$retval.second'
    traced ./web
    expect in 'flags=201 size=512 who="ada" load=2.5 served=100' \
      'flags=1 size=(fault) who=(fault) load=1 served=101'
    assert_match 'method=GONE urgent=1 skew=-3 ports=\{80,443,-1\} ports_1=443 weight=0.1 code="abcd"$' \
      "$(records parts)"
    expect out 'flags=201 load=2.5 id=7 got=-201' 'flags=1 load=1 id=(fault) got=-1'
    if [[ $BUILD != 'clang-19 -O2'* ]]; then # it describes none of that function's numbers
      expect all 'a=1 b=-1 c=1 d=4 e=5 f=6 g=7 h=0.5 p_first=8 p_second=3'
      expect pair 'g=7 second=3 first=9 product=1.5'
    fi
    assert_match 'field:u8 flags;' "$(<"$MNT/events/t/in/format")"
    remove_probes
  done
}

test_inlined_copies_and_lines_hit_once_each_time() {
  mount_tracefs
  for BUILD in 'gcc -O0 -g' 'gcc -O2 -g' 'gcc -O3 -g' 'clang-19 -O0 -g' 'clang-19 -O2 -g -fno-unroll-loops'; do
    build_web "$BUILD"
    for location in 'web:"mix" n' "web:web.c:$(line_of mix) n"; do
      probe "p:t/mix $location"
      traced ./web
      expect mix n={0..4} n=41
      remove_probes
    done
    probe "p:t/sum web:sources/web.c:$(line_of sum) i sum"
    traced ./web
    expect sum 'i=0 sum=0' 'i=1 sum=0' 'i=2 sum=3' 'i=3 sum=9' 'i=4 sum=18'
    remove_probes
  done
}

test_a_function_that_is_split_or_unrolled_hits_once_a_call() {
  cat >app.c <<'END'
#include <stdio.h>
volatile long sink;
static long check(long n) {
  if (__builtin_expect(n % 4 != 0, 1)) return 0;
  for (long i = 0; i < n; i++) fprintf(stderr, "%.0s%.0s", "", ""), sink += fflush(stderr) + i * n;
  return fflush(stdout) + fflush(stdin) + fflush(stderr) + sink;
}
static inline void put(long n) { sink = n * 77777; }
long (*volatile indirect)(long) = check;
__attribute__((noipa)) long first(long n) { return check(n) + 1; }
__attribute__((noipa)) long second(long n) { return check(n) + 2; }
int main(void) {
  for (long i = 0; i < 8; i++) sink += first(i) + second(i) + indirect(i);
  for (long i = 0; i < 4; i++) put(i);
}
END
  gcc -O3 -g --param max-inline-insns-auto=15 -o app app.c
  assert_match 'check\.part' "$(nm app)"
  mount_tracefs
  probe 'p:t/check app:"check"' 'p:t/put app:"put"' 'r:t/back app:"check"'
  traced ./app
  assert_eq '24 4 8' "$(hits_of check) $(hits_of put) $(hits_of back)"
  assert_match 'an inlined copy takes no return probe.*first' "$(<"$MNT/error_log")"
}

test_copies_are_found_in_every_unit_and_in_local_classes() {
  require clang++-19 dwz
  echo 'extern volatile long sink;
    inline void put(long n) { sink = n * 77777; }' >put.h
  echo '#include "put.h"
    struct Other { static void run(); };
    void Other::run() { put(sink); }
    void work(long n) {
      struct Local { static void run(long n) { sink = sink * n + 12345; } };
      Local::run(n), put(n), Other::run();
    }' >work.cpp
  echo '#include "put.h"
    volatile long sink;
    void work(long n);
    int main(int argc, char**) { put(argc), work(argc); }' >main.cpp
  mount_tracefs
  for BUILD in 'g++ -O2' 'g++ -O2 -flto' 'g++ -O2 -gz' 'g++ -O2 -DDWZ' 'clang++-19 -O2'; do
    rm -f app
    $BUILD -g -o app work.cpp main.cpp
    [[ $BUILD != *DWZ ]] || dwz app
    probe 'p:t/put app:"put"'
    [[ $BUILD == clang* ]] || probe 'p:t/run app:"work::Local::run"'
    traced ./app
    assert_eq 3 "$(hits_of put)" "$BUILD $(<"$MNT/error_log")"
    [[ $BUILD == clang* ]] || assert_eq 1 "$(hits_of run)" "$BUILD $(<"$MNT/error_log")"
    remove_probes
  done
}

test_a_header_is_one_file_when_paths_are_mapped_as_debian_does() {
  local root=$PWD part
  mkdir -p include build/{first,second}
  echo 'extern volatile long sink; static inline void put(long n) { sink = n * 77777; }' >include/put.h
  for part in first second; do
    echo "#include <put.h>
      void $part(long n) { put(n); }" >"$part.c"
    (cd "build/$part" && gcc -O2 -g -ffile-prefix-map="$root"=. -I"$root/include" -c "$root/$part.c")
  done
  echo 'volatile long sink; void first(long), second(long); int main(void) { first(1), second(2); }' >main.c
  gcc -o app main.c build/*/*.o
  mount_tracefs
  probe 'p:t/put app:"put" n' 'p:t/line app:include/put.h:1'
  traced ./app
  expect put n=1 n=2
  assert_eq 2 "$(hits_of line)"
}

test_code_that_clang_has_unrolled_is_reported() {
  require clang-19
  cat >app.c <<'END'
volatile long sink;
static inline void put(long n) { sink = n * 77777; }
__attribute__((noinline)) void once(long n) {
  sink = n / 3;
}
int main(int argc, char **argv) {
  for (long i = 0; i < 4; i++)
    put(i);
  once(argc);
}
END
  clang-19 -O2 -g -o app app.c
  mount_tracefs
  probe 'p:t/once app:app.c:4'
  traced ./app
  assert_eq '' "$(<"$MNT/error_log")"
  probe 'p:t/put app:"put"' 'p:t/line app:app.c:2'
  traced ./app
  assert_match 'put.*: hits may be too few.*unrolled.*main' "$(<"$MNT/error_log")"
  assert_match 'app.c:2: hits may be too few' "$(<"$MNT/error_log")"
}

test_the_list_says_that_a_bare_symbol_has_other_copies() {
  echo 'volatile long sink;
    long put(long n) { return sink = n * 77777; }
    long use(long n) { return put(n) + put(n + 1); }
    long alone(long n) { return sink += n * 99999; }' >copies.c
  gcc -O2 -g -shared -fPIC -fno-semantic-interposition -o libcopies.so copies.c
  mount_tracefs
  start_traced env LD_PRELOAD="$PWD/libcopies.so" sleep 1000
  wait_until grep -q ' alone' "$MNT/utracefs/kallsyms"
  probe 'p:t/bare libcopies:put' 'p:t/alone libcopies:alone' 'p:t/whole libcopies:"put"'
  assert_match 't/bare .*copies that are not covered: 2; quote the name' "$(<"$MNT/utracefs/list")"
  assert_no_match 't/(alone|whole) .*covered' "$(<"$MNT/utracefs/list")"
  assert_eq 3 "$(grep -c ' armed .* t/whole' "$MNT/utracefs/list")"
}

test_every_kind_of_place_waits_for_a_library_that_is_loaded_later() {
  echo '#include <sys/sdt.h>
    void mark(int n) { DTRACE_PROBE1(web, marked, n); }' >mark.c
  gcc -O2 -g -shared -fPIC -Dmain=web_main -o libweb.so "$SOURCES/web.c" mark.c
  echo '#include <dlfcn.h>
    int main(void) {
      void *web = dlopen("./libweb.so", RTLD_NOW);
      ((void (*)(int))dlsym(web, "mark"))(-5);
      return ((int (*)(int, char **))dlsym(web, "web_main"))(1, 0);
    }' >host.c
  gcc -o host host.c
  mount_tracefs
  for line in 'p:t/quoted libweb:"handle" flags' 'p:t/in_file libweb:web.c:handle flags' \
    "p:t/line libweb:web.c:$(line_of sum) i" "p:t/path $PWD/libweb.so:total count" \
    't:t/ libweb:web:marked n=$arg1' 'f:t/whole libweb:"total" count $retval'; do
    append dynamic_events "$line"
  done
  put events/t/enable 1
  traced ./host
  expect quoted flags=201 flags=1
  expect in_file flags=201 flags=1
  expect line i={0..4}
  expect path count=5
  expect marked n=-5
  assert_match 'count=5 .*=30$' "$(records whole)"
}

test_a_download_shows_progress_and_ends_with_ctrl_c() {
  require busybox script objcopy
  gcc -O2 -g -shared -fPIC -Dmain=web_main -Wl,--build-id=0x1234abcd -o whole.so "$SOURCES/web.c"
  objcopy --strip-debug whole.so libweb.so
  mkdir -p www/buildid/1234abcd
  cp whole.so www/buildid/1234abcd/debuginfo
  # The first server sends a part of the file and then stalls. The loopback is this test's own.
  local reply keys line='p:t/e libweb:handle req->user->id'
  mkfifo reply keys
  exec {reply}<>reply {keys}<>keys
  printf 'HTTP/1.1 200 OK\r\nContent-Length: 102400\r\n\r\n%4096s' '' >&"$reply"
  spawn sh -c 'exec busybox nc -l -p 8002 <reply >request'
  local server=$PID
  wait_until grep -q ':1F42 ' /proc/net/tcp /proc/net/tcp6
  DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH=$TMP/cache no_proxy=127.0.0.1 mount_tracefs
  start_traced env LD_PRELOAD="$PWD/libweb.so" sleep 1000
  wait_until grep -q ' handle' "$MNT/utracefs/kallsyms"

  echo "env --default-signal=INT echo '$line' >>$MNT/kprobe_events" >writer
  spawn sh -c 'exec script -qefc "sh writer" screen <keys >/dev/null'
  wait_until grep -sq 'downloading debug information for libweb.so: 4 of 100 KiB' screen
  define 'p:t/other libc:getpid'
  printf '\003' >&"$keys"
  reap "$PID"
  assert_eq '130 p:t/other libc:getpid' "$STATUS $(<"$MNT/kprobe_events")"

  wait_until has_ended "$server"
  spawn busybox httpd -f -p 127.0.0.1:8002 -h www
  wait_until grep -q ':1F42 00000000:0000 0A' /proc/net/tcp
  define "$line"
  assert_match 'field:s32 id;' "$(<"$MNT/events/t/e/format")"
}

test_two_builds_are_traced_at_once() {
  mount_tracefs
  mkdir old new
  (cd old && build_web 'gcc -O2 -g')
  (cd new && build_web 'clang-19 -O0 -g' -DOTHER_LAYOUT)
  probe 'p:t/in web:handle req->user->id' "p:t/new $PWD/new/web:\"handle\" flags"
  put events/t/in/filter 'id == 7'
  traced old/web
  traced new/web
  expect in id=7 id=7
  expect new flags=201 flags=1
}

test_floats_work_in_filters() {
  mount_tracefs
  build_web 'gcc -O2 -g'
  probe 'p:t/named web:handle load:f64 req->weight:f32' 'p:t/plain web:handle load=%xmm0:f64'
  put events/t/named/filter 'weight == 0.1 && load > 2.4 && load <= 2.5'
  put events/t/plain/filter 'load < 2.5 && load != -1e3'
  traced ./web
  expect named 'load=2.5 weight=0.1'
  expect plain load=1
  assert_eq '2.5 1' "$("$UTRACEFS" trace --json 'web:handle load' -- ./web | jq -R 'fromjson? | .args.load | numbers' | xargs)"
}

test_a_refusal_says_why_and_what_there_is() {
  start_web
  refused "p:t/e libweb:web.c:$(line_of 'done') count" 'count is optimized out; available: '
  refused 'p:t/e libweb:total sum' 'sum is not set yet; available: count, unused'
  refused 'p:t/e libweb:handle nothing' 'nothing is no variable .*available: req, flags, load'
  refused 'p:t/e libweb:handle req->usr' 'req has no member usr; it has: body, user,'
  refused 'p:t/e libweb:handle req->body' 'so choose a member: length'
  refused 'p:t/e libweb:handle req->ports[3]' 'has only 3 items'
  refused 'p:t/e libweb:handle load:f32' 'load is f64 there, and is not converted'
  refused 'p:t/e libweb:handle flags:string' 'no address'
  refused 'p:t/e libweb:web.c:3' 'line 3 of web.c has no code'
  refused 'r:t/e libweb:"mix"' 'an inlined copy takes no return probe'
  refused 't:t/e libweb:web:start' 'no marker web:start; there are: none'
  define 'p:t/e libweb:"handle" $arg* req->method'
  assert_eq 'p:t/e libweb:"handle" $arg* method=req->method' "$(<"$MNT/kprobe_events")"
  assert_match 'field:double load;' "$(<"$MNT/events/t/e/format")"
}

test_namesakes_are_offered_by_their_files() {
  local n
  for n in 1 2; do
    echo "__attribute__((noipa)) static int helper(int n) { return n * 77 + $n; }
      int use$n(int n) { return helper(n) + 1; }" >"part$n.c"
  done
  gcc -O2 -g -shared -fPIC -o libparts.so part1.c part2.c
  mount_tracefs
  start_traced env LD_PRELOAD="$PWD/libparts.so" sleep 1000
  wait_until grep -q ' use1' "$MNT/utracefs/kallsyms"
  refused 'p:t/e libparts:helper' 'not unique: libparts.so:part1.c:helper, libparts.so:part2.c:helper'
  define 'p:t/e libparts.so:part2.c:helper n'
}

test_cxx_members_references_and_strings() {
  require clang++-19
  mount_tracefs
  for BUILD in 'g++ -O0' 'g++ -O2' 'clang++-19 -O0' 'clang++-19 -O2'; do
    rm -f parser
    $BUILD -g -w -std=c++17 -o parser "$SOURCES/parser.cpp"
    probe 'p:t/feed parser:"text::Parser::feed" whole calls depth_ this->name this->count feeds' \
      'p:t/part parser:text::Parser::feed part' \
      'p:t/take parser:"text::take" item' 'p:t/end parser:"text::Parser::~Parser"'
    traced ./parser
    expect feed 'whole="key=value" calls=1 depth_=4 name="a name that is too long to be kept inside" count=3 feeds=9'
    expect part 'part="ey"'
    expect take item=-2 item=10000000000
    assert_eq 1 "$(hits_of end)" "destructor calls, $BUILD"
    remove_probes
  done
}

test_rust_generics_methods_and_str() {
  require rustc
  cat >app.rs <<'END'
#[inline(always)] fn keep<T>(value: T) -> T { let copy = unsafe { std::ptr::read_volatile(&value) }; std::mem::forget(value); copy }
mod shop {
    pub struct Till { pub total: u64 }
    impl Till { #[inline(never)] pub fn ring(&mut self, what: &str) { self.total += crate::keep(what).len() as u64; } }
    #[inline(never)] pub fn weigh<T: Into<u64>>(n: T) -> u64 { crate::keep(n.into()) * 1000003 }
}
fn main() {
    let mut till = shop::Till { total: 5 };
    crate::keep(&mut till).ring(crate::keep(&"pears"[..4]));
    crate::keep(shop::weigh(crate::keep(3u8)) + shop::weigh(crate::keep(70000u32)));
}
END
  mount_tracefs
  for BUILD in '-C opt-level=0' '-O -C symbol-mangling-version=v0'; do
    rm -f app
    # shellcheck disable=SC2086
    rustc -g $BUILD -o app app.rs
    probe 'p:t/ring app:"app::shop::Till::ring" what self->total' 'p:t/weigh app:"app::shop::weigh" n'
    traced ./app
    expect ring 'what="pear" total=5'
    expect weigh n=3 n=70000
    remove_probes
  done
}

test_markers_of_python() {
  require /usr/bin/python3 readelf
  grep -q 'Name: audit' <(readelf -n /usr/bin/python3) || skip 'this python has no markers'
  mount_tracefs
  probe 't:py/audit python3:python:audit what=$arg1:string' 't:py/ python3:python:gc__start $arg*'
  traced /usr/bin/python3 -c 'import gc, sys; sys.audit("shop.sold"); gc.collect(1)'
  assert_match 'what="shop.sold"$' "$(records audit)"
  assert_match 'arg1=1$' "$(records gc__start)"
}

test_markers_of_postgresql() {
  local bin
  bin=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | tail -n 1) || skip 'PostgreSQL is not installed'
  # It refuses to run as root. Alone, it opens no socket.
  local as_other=(unshare --map-user=1000 --map-group=1000)
  "${as_other[@]}" "${bin%/*}/initdb" --no-sync -D data >/dev/null 2>&1
  mount_tracefs
  "$UTRACEFS" list --markers "$bin" | awk '{ print "t:pg/", $1, "$arg*" }' |
    sed '/query__start/s/$arg\*/query=$arg1:string/' >"$MNT/kprobe_events"
  put events/pg/enable 1
  put buffer_size_kb 20000
  traced "${as_other[@]}" "$bin" --single -D data postgres >answers 2>&1 <<<'select 6 * 7 order by 1'
  assert_match '= "42"' "$(<answers)"
  assert_match 'query="select 6 \* 7 order by 1' "$(records query__start)"
  assert_eq '1 1 1' "$(hits_of query__parse__start) $(hits_of query__plan__start) $(hits_of query__done)"
  assert_that "$(hits_of lwlock__acquire) > 0"
  assert_no_match 'another probe' "$(<"$MNT/error_log")"
}

test_named_arguments_of_libc() {
  dpkg-query -s libc6-dbg >/dev/null 2>&1 || unavailable libc6-dbg
  mount_tracefs
  echo '#include <stdio.h>
    int main(void) { return fopen("/no/such/file", "r") != NULL || setvbuf(stdout, NULL, _IOLBF, 77); }' >app.c
  gcc -o app app.c
  probe 'p:t/open libc:fopen filename:string mode:string' 'r:t/buffer libc:setvbuf fp->_fileno size got=$retval'
  traced ./app
  expect open 'filename="/no/such/file" mode="r"'
  expect buffer '_fileno=1 size=77 got=0'
}

run_tests "$@"
