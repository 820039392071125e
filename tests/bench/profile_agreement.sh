# Whether `utracefs profile -p` finds the same top functions as `perf record`, in loaded servers.
# Part of run.sh. Each must answer correctly throughout, and have its own code back afterwards.
# shellcheck shell=bash disable=SC2153
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

# compare_with_perf NAME PID: profiles the process and its children, first by perf.
compare_with_perf() {
  local seconds=${AGREEMENT_SECONDS:-5} program processes pid
  program=$(realpath "/proc/$2/exe")
  processes=$(echo "$2" "$(pgrep -P "$2")" | xargs)
  perf record -q -N -e cpu-clock:u -o perf.data -p "${processes// /,}" -- sleep "$seconds"
  # Code without a symbol is listed by its address.
  perf report -i perf.data --stdio -q --sort sym --dsos "${program##*/}" 2>/dev/null |
    awk 'NF >= 3 && $3 !~ /^0x|@plt$/ { print $3 }' >"$1.perf"
  "$UTRACEFS" profile --json --tree -p "$2" -d "$seconds" 2>profile.log |
    jq -r '.functions[].symbol' >"$1.ours"
  for pid in $processes; do assert_eq '' "$(changed_instructions "$pid" "$program")" "the code of $1"; done

  sample "$1-first" "$(grep -m 1 -nxF "$(head -1 "$1.perf")" "$1.ours" | cut -d : -f 1)"
  sample "$1-five" "$(head -10 "$1.ours" | grep -cxFf <(head -5 "$1.perf") || true)"
  [[ -z ${VERBOSE-} ]] || paste <(head "$1.perf") <(head "$1.ours") >&2
}

# repeat_until_told COMMAND...: runs it again and again, until ./enough exists, and counts in ./rounds.
repeat_until_told() {
  local rounds=0
  while [[ ! -e enough ]]; do "$@" && ((++rounds)); done
  echo "$rounds" >rounds
}

end_load() {
  touch enough
  finish "$1"
  rm enough
}

agree_on_redis() {
  spawn redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null
  local server=$PID
  wait_until redis-cli -s redis.sock ping &>/dev/null
  spawn repeat_until_told redis-benchmark -s redis.sock -t incr -n 400000 -P 16 -q >/dev/null
  compare_with_perf redis "$server"
  end_load "$PID"
  assert_eq "$(($(<rounds) * 400000))" "$(redis-cli -s redis.sock get counter:__rand_int__)" "redis's count"
  stop "$server"
}

agree_on_nginx() {
  cat >nginx.conf <<END
daemon off; worker_processes 2; pid $PWD/nginx.pid; $( ((EUID)) || echo 'user root;') events {}
http {
  access_log /dev/null;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen unix:$PWD/nginx.sock; location / { return 200 "hello\n"; } }
}
END
  rm -f nginx.sock
  spawn nginx -p "$PWD" -c nginx.conf -e nginx.log
  local server=$PID
  wait_until prints 2 pgrep -cP "$server"
  # The requests are pipelined, or the client would be the busy one.
  spawn /usr/bin/python3 -c '
import os, socket
request = b"GET /a/page?x=1 HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench\r\n%s\r\n"
while not os.path.exists("enough"):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("nginx.sock")
        server.sendall(request % b"" * 499 + request % b"Connection: close\r\n")
        replies = server.makefile("rb").read()
    assert replies.count(b"200 OK") == replies.count(b"\r\n\r\nhello\n") == 500'
  compare_with_perf nginx "$server"
  end_load "$PID"
  stop "$server"
}

agree_on_python() {
  spawn /usr/bin/python3 -c '
import json, os
open("looping", "w").close()
while not os.path.exists("enough"):
    d = {str(i): [i, i * 2.5] for i in range(2000)}
    assert json.loads(json.dumps(d)) == d
    assert sum(sorted(int(k) for k in d)) == 1999000'
  wait_until rm looping 2>/dev/null
  compare_with_perf python3 "$PID"
  end_load "$PID"
}

measure_agreement() {
  require perf jq nginx redis-server redis-cli redis-benchmark /usr/bin/python3
  "$UTRACEFS" profile --help &>/dev/null || return 0
  local server
  for server in ${AGREEMENT_SERVERS:-redis nginx python}; do "agree_on_$server"; done
}

list_agreement() {
  local name
  for name in redis nginx python3; do
    figure_row "$name: the place of perf's first function in the profile" "$name-first"
    figure_row "- how many of perf's first 5 are among the profile's first 10" "$name-five" higher
  done
}
