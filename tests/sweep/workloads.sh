# What scripts/sweep has real programs do. A workload prints results that do not vary from run to
# run. Its arguments, if any, go before the command that is to be traced.
# shellcheck shell=bash disable=SC2016

PYTHON=/usr/bin/python3

# scale SHORT LONG
scale() { if [[ $SHORT ]]; then echo "$1"; else echo "$2"; fi; }

redis() { redis-cli -s redis.socket "$@"; }
redis_is_idle() { redis info persistence | grep -q '^rdb_bgsave_in_progress:0'; }

start_redis() {
  rm -f dump.rdb
  spawn "$@" redis-server --port 0 --unixsocket redis.socket --save '' \
    --enable-debug-command yes --logfile redis.log
  wait_until prints PONG redis ping 2>/dev/null
}

redis_load() { redis-benchmark -s redis.socket --dbnum 1 -q -n 500 -c 8 -t set,get,lpush,lpop,zadd; }

redis_workload() {
  redis-benchmark -s redis.socket -q -n "$(scale 2000 200000)" -c 20 -P 10 -t incr,lpush,hset >/dev/null
  redis get counter:__rand_int__
  redis llen mylist
  seq "$(scale 200 20000)" | awk '{
    print "zadd ranks", $1 * 7919 % 1009, "member" $1
    print "xadd stream", $1 "-1 field", $1
    print "pfadd seen", $1 % 777
    print "incrbyfloat sum 0.25"
  }' | redis | cksum
  redis zrange ranks 0 -1 withscores | cksum
  # Lua reports errors with longjmp.
  redis eval 'return {pcall(error, "no"), cjson.encode({redis.call("pfcount", "seen")})}' 0
  redis bgsave
  wait_until redis_is_idle
  redis info persistence | grep rdb_last_bgsave_status
  redis debug reload
  redis debug digest-value ranks stream seen sum
}

# Fetches each path from nginx, and prints the status and a checksum.
fetch() {
  "$PYTHON" - "$@" <<'END'
import http.client, socket, sys, zlib
for path in sys.argv[2:] * int(sys.argv[1]):
    client = http.client.HTTPConnection("localhost")
    client.sock = socket.socket(socket.AF_UNIX)
    client.sock.connect("nginx.socket")
    client.request("GET", path, headers={"Accept-Encoding": "gzip"})
    reply = client.getresponse()
    print(path, reply.status, zlib.crc32(reply.read()))
END
}

start_nginx() {
  seq 50000 >numbers.txt
  cat >nginx.conf <<END
daemon off;
worker_processes 2;
pid nginx.pid;
events {}
http {
  access_log off;
  $(printf '%s_temp_path spool; ' client_body proxy fastcgi uwsgi scgi)
  server {
    listen unix:$TMP/nginx.socket;
    root $TMP;
    location /zipped/ { gzip on; gzip_types *; alias $TMP/; }
    location /proxied/ { proxy_buffering off; proxy_pass http://unix:$TMP/nginx.socket:/; }
    location ~ ^/echo/(.*) { return 200 "\$1"; }
  }
}
END
  mkdir -p spool
  spawn "$@" nginx -p "$TMP" -c nginx.conf -e nginx.log
  NGINX=$PID
  wait_until nginx_has_workers
  wait_until nginx_load >/dev/null 2>&1
}

nginx_has_workers() { (($(pgrep -c -P "$NGINX") == 2)); }
nginx_load() { fetch 5 /echo/load /numbers.txt; }

nginx_workload() {
  local paths=(/numbers.txt /zipped/numbers.txt /proxied/numbers.txt /echo/word /missing) old
  fetch "$(scale 5 1000)" "${paths[@]}" | sort | uniq -c
  # New workers are forked with the probes in place, and then drop their privileges.
  old=$(pgrep -P "$NGINX" | head -n 1)
  kill -HUP "$NGINX"
  wait_until has_ended "$old"
  fetch "$(scale 5 1000)" "${paths[@]}" | sort | uniq -c
  grep -E 'alert|emerg|exited on signal' nginx.log || true
}

python_workload() {
  local tests=(test_threading test_thread test_threading_local test_signal test_subprocess test_os
    test_posix test_fork1 test_wait4 test_select test_selectors test_mmap test_time test_json test_re
    test_generators test_exceptions test_struct test_ctypes test_faulthandler)
  [[ ! $SHORT ]] || tests=(test_thread test_bisect test_errno)
  compgen -G "/usr/lib/python3.*/test/test_os.py" >/dev/null || unavailable "Python's test suite"
  # shellcheck disable=SC2206
  [[ ! ${SWEEP_PYTHON_TESTS-} ]] || tests=($SWEEP_PYTHON_TESTS)
  # The stress tests have deadlines, which a busy machine misses untraced too.
  "$@" "$PYTHON" -m test -v -i 'test_stress_delivery_*' "${tests[@]}" \
    >"python$#.log" 2>&1 </dev/null || true
  grep -aE '^(FAIL|ERROR): |^Ran [0-9]+ tests?|^(OK|FAILED)( \(|$)|^(Tests result|Result):' "python$#.log" |
    sed 's/ in [0-9.]*s$//'
}

make_workload() {
  local unit header
  header=$(scale '<cstdio>' '<map>')
  rm -rf project && mkdir project
  for unit in $(seq "$(scale 2 6)"); do
    printf '#include %s\ntemplate <int N> long f(long n) { return n < N ? n : f<N>(n - N) * 3 + 1; }
long unit%d(long n) { try { return f<%d>(n); } catch (...) { throw; } }\n' "$header" "$unit" "$unit" \
      >"project/unit$unit.cpp"
  done
  echo 'long unit2(long); int main() { return unit2(4) - 4; }' >project/main.cpp
  printf 'program: $(patsubst %%.cpp,%%.o,$(sort $(wildcard *.cpp)))\n\tg++ $^ -o $@\n' >project/Makefile
  "$@" make -s -C project -j4 CXX=g++ CXXFLAGS=-O2
  project/program
  cksum project/*.o project/program
}

perl_workload() {
  "$@" perl -e '
    my (%seen, $caught, $signals);
    $SIG{USR1} = sub { $signals++ };
    for my $n (1 .. $ARGV[0]) {
      $seen{$1}++ if sprintf("%x", $n * 7919) =~ /([a-f]+)\d/;
      eval { die "odd\n" if $n % 2; 1 } or $caught++;
      kill USR1 => $$ unless $n % 100;
    }
    print join(",", map { "$_=$seen{$_}" } sort keys %seen), " $caught $signals ", `echo child`;
    print "sum ", unpack("%32C*", pack("d*", map { sqrt } 1 .. 1000)), "\n";
  ' "$(scale 2000 200000)"
}

bash_workload() {
  "$@" bash -c '
    trap "((++signals))" USR1
    fib() { if (($1 < 2)); then echo "$1"; else echo $(($(fib $(($1 - 1))) + $(fib $(($1 - 2))))); fi; }
    fib "$1"
    for n in {1..20}; do kill -USR1 $$; echo "$n" | tr 0-9 a-j & wait $!; done | sort
    (exit 3) || echo "status $?"' bash "$(scale 4 9)"
}

git_workload() {
  local round git=("$@" git -C repository -c user.name=sweep -c user.email=sweep@localhost)
  export GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
  rm -rf repository && mkdir repository
  "${git[@]}" init -q -b main
  for round in $(seq "$(scale 2 10)"); do
    seq "$round" 3 9000 | split -l 100 - repository/part
    "${git[@]}" add .
    "${git[@]}" commit -qm "Round $round"
  done
  "${git[@]}" gc -q --aggressive
  "${git[@]}" fsck
  "${git[@]}" log -p | cksum
  "${git[@]}" grep -c 77 | cksum
}

gdb_workload() {
  echo 'int twice(int n) { return 2 * n; } int main() { return twice(21) - 42; }' >debugged.c
  gcc -g debugged.c -o debugged
  "$@" gdb -nx -batch -ex 'print nothing' -ex 'print 1 / 0' -ex 'ptype twice' -ex 'disassemble twice' \
    -ex 'python print(gdb.lookup_global_symbol("main").line)' -ex 'info line twice' debugged 2>&1
}

openssl_workload() {
  local name key=000102030405060708090a0b0c0d0e0f
  seq 100000 >numbers.txt
  for name in md5 sha1 sha256 sha512 sha3-256; do "$@" openssl dgst "-$name" numbers.txt; done
  for name in aes-256-cbc aes-256-ctr chacha20 camellia-256-cbc; do
    "$@" openssl enc "-$name" -K "$key$key" -iv "$key" -in numbers.txt | cksum
  done
  for name in 'RSA' 'EC -pkeyopt group:P-256'; do
    # shellcheck disable=SC2086
    "$@" openssl genpkey -quiet -algorithm $name -out key.pem
    "$@" openssl dgst -sign key.pem -out signature numbers.txt
    openssl dgst -prverify key.pem -signature signature numbers.txt
  done
}

node_workload() {
  "$@" node -e '
    const { createHash } = require("crypto"), { gzip } = require("zlib");
    const hash = createHash("sha256");
    for (let n = 0; n < process.argv[1]; n++) {
      try { JSON.parse(n % 50 ? JSON.stringify({ n, list: Array(20).fill(n) }) : "{"); } catch (error) { hash.update(error.name); }
      hash.update(String(n * n).replace(/(\d)\1/g, "$1"));
    }
    gzip(hash.digest(), (error, zipped) => console.log(error, zipped.toString("hex")));
  ' "$(scale 1000 100000)"
}
