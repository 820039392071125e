# The commands of set_ftrace_filter.
append set_ftrace_filter "$SYM:traceoff"
show set_ftrace_filter
fixture sym
values tracing_on
append set_ftrace_filter "$SYM:traceoff"
write set_ftrace_filter ""
show set_ftrace_filter
append set_ftrace_filter "!$SYM:traceon"
append set_ftrace_filter "!$SYM:traceoff"
append set_ftrace_filter "!$SYM:traceoff"
show set_ftrace_filter
echo "-- a count goes down only when the command changes something"
append set_ftrace_filter "$SYM:traceon:2"
show set_ftrace_filter
fixture sym
values tracing_on
show set_ftrace_filter
append set_ftrace_filter "!$SYM:traceon"
append set_ftrace_filter "!$SYM:traceon:7"
echo "-- stacktrace"
append set_ftrace_filter "$SYM:stacktrace:2"
fixture sym
grep -c '<stack trace>' trace
show set_ftrace_filter
append set_ftrace_filter "!$SYM:stacktrace:0"
echo "-- events"
define p tick "$fx_tick"
append set_ftrace_filter "$SYM:enable_event:fx:tick:1"
values events/fx/tick/enable
show set_ftrace_filter
fixture sym
values events/fx/tick/enable
show set_ftrace_filter
append set_ftrace_filter "!$SYM:enable_event:fx:tick:1"
values events/fx/tick/enable
echo "-- mistakes"
append set_ftrace_filter "$SYM:traceoff:many"
append set_ftrace_filter "no_such_function:traceoff"
append set_ftrace_filter "$SYM:enable_event:fx:absent"
append set_ftrace_filter "$SYM:enable_event"
append set_ftrace_notrace "$SYM:traceoff"
show set_ftrace_filter
