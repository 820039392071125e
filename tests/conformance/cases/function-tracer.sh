# The function tracer's records and header, and the options that change them.
values current_tracer
write current_tracer no_such_tracer
setup set_ftrace_filter "$OUTER $INNER" | calls
write current_tracer function
values current_tracer
fixture sym2
calls <trace
setup options/print-parent 0
records | calls
setup options/print-parent 1
echo "-- writing the same tracer keeps the records, and another empties the buffer"
write current_tracer function
records | calls
write current_tracer nop
records | calls
echo "-- set_ftrace_notrace wins"
setup set_ftrace_notrace "$OUTER"
write current_tracer function
fixture sym2
records | calls
echo "-- the filter changes while it runs"
put -q set_ftrace_filter "$SYM"
clear_trace
fixture sym2 sym
records | calls
echo "-- it cannot change while trace_pipe is open"
exec 3<trace_pipe
write current_tracer nop
write current_tracer function
exec 3<&-
write current_tracer nop
