# set_ftrace_pid, set_ftrace_notrace_pid and function-fork.
show set_ftrace_pid set_ftrace_notrace_pid options/function-fork
write set_ftrace_pid "12 7"
append set_ftrace_pid 9
write set_ftrace_notrace_pid 5
show set_ftrace_pid set_ftrace_notrace_pid
append set_ftrace_pid many
put -q set_ftrace_notrace_pid
setup set_ftrace_filter "$SYM"
setup current_tracer function
start
put -q set_ftrace_pid "$PID"
fixture sym
records | calls
tell sym
records | calls
clear_trace
setup set_ftrace_notrace_pid "$PID"
tell sym
records | calls
stop
