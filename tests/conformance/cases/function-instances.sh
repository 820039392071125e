# Each instance has its own tracer and filter.
mkdir instances/a instances/b
(cd instances/a && exists current_tracer available_tracers set_ftrace_filter set_ftrace_notrace set_ftrace_pid \
	set_ftrace_notrace_pid set_graph_function max_graph_depth enabled_functions function_profile_enabled trace_stat)
setup instances/a/set_ftrace_filter "$SYM"
setup instances/b/set_ftrace_filter "$OUTER $INNER"
write instances/a/current_tracer function
write instances/b/current_tracer function_graph
values current_tracer
fixture sym sym2
records | calls
records instances/a/trace | calls
calls <instances/b/trace
rmdir instances/a instances/b
