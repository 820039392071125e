#!/bin/bash
# Probes on all the functions of real programs at once.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

test_nearly_all_of_rediss_functions_take_a_probe() {
  require redis-server redis-cli
  mount_tracefs
  start_traced redis-server --port 0 --unixsocket socket --save '' --logfile log
  wait_until prints PONG redis-cli -s socket ping 2>/dev/null
  probe 'p:redis/ redis-server:*'

  local exported armed
  exported=$(readelf -W --dyn-syms "$(command -v redis-server)" |
    awk '$4 == "FUNC" && $7 != "UND" { print $2 }' | sort -u | wc -l)
  armed=$(grep -c ' armed ' "$MNT/utracefs/list")
  echo "$armed of $exported"
  assert_that "$exported > 1000 && 100 * $armed >= 99 * $exported"
  assert_eq "$exported" "$(grep -cE ' armed | refused .*: [a-z]' "$MNT/utracefs/list")" "armed, or refused with a reason"
  assert_eq OK "$(redis-cli -s socket set key value)"
  assert_eq 1 "$(hits_of p_setCommand_0)"
  stop
  assert_eq 0 "$STATUS"
}

sqlite_workload() {
  cat <<'END'
pragma journal_mode = wal;
create table orders(id integer primary key, customer text, amount real, details text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 300)
  insert into orders select i, 'c' || (i * 7919 % 23), i * 37 % 101 / 4.0, json_object('i', i) from n;
create index by_customer on orders(customer, amount);
create virtual table words using fts5(text);
create trigger noting after update on orders begin insert into words values (new.customer || ' paid'); end;
begin; update orders set amount = amount + 1 where id % 10 = 0; commit;
begin; delete from orders where amount > 5; rollback;
select customer, count(*), sum(amount), rank() over (order by sum(amount)) from orders group by 1;
select count(*), sum(a.details ->> 'i') from orders a join orders b using (customer) where b.id < 9;
select count(*) from words where words match 'paid';
select no_such_function(1);
analyze; vacuum; pragma integrity_check;
END
}

# Prints the functions whose entries, less their returns and misses, are not 0, with that number.
calls_in_flight() {
  awk '{ name = substr($1, 3) }
    $1 ~ /^p_/ { balance[name] += $2 + $3 }
    $1 ~ /^r_/ { balance[name] -= $2 + $3 }
    END { for (name in balance) if (balance[name]) print name, balance[name] }' "$MNT/kprobe_profile"
}

test_sqlite_gives_the_same_results_and_every_call_is_accounted_for() {
  require sqlite3
  sqlite_workload | sqlite3 plain.db >expected 2>&1 || true
  assert_match '^ok$' "$(<expected)"

  mount_tracefs
  mkfifo input gate
  exec {INPUT}<>input
  start_traced sqlite3 traced.db <input >actual 2>&1 {INPUT}>&-
  probe 'p:entries/ libsqlite3:*' 'r:returns/ libsqlite3:*'
  assert_no_match refused "$(<"$MNT/utracefs/list")"
  assert_that "$(grep -c ' armed ' "$MNT/utracefs/list") > 500"

  # The shell's writefile() blocks on the gate, inside the calls that run the statement.
  { sqlite_workload && echo "select 1 where writefile('gate', 'x') = 0;"; } >&"$INPUT"
  wait_until grep -q wait_for_partner "/proc/$PID/wchan"
  assert_match '^sqlite3_step_0 1$' "$(calls_in_flight)"
  assert_no_match ' (-|[2-9]|1.)' "$(calls_in_flight)"
  assert_eq x "$(<gate)"
  exec {INPUT}>&-
  reap "$PID"

  diff expected actual
  assert_eq '' "$(calls_in_flight)"
  assert_that "$(hits_of p_sqlite3_step_0) > 20"
}

run_tests "$@"
