# max_graph_depth, set_graph_function, set_graph_notrace and tracing_thresh.
graph() { clear_trace && fixture sym2 sym && grep -v '^#' trace | calls; }
values max_graph_depth tracing_thresh
setup set_ftrace_filter "$OUTER $INNER $SYM"
write current_tracer function_graph
graph
write max_graph_depth 1
values max_graph_depth
graph
write max_graph_depth deep
write max_graph_depth 0
for function in "$OUTER" "$INNER"; do
	write set_graph_function "$function" | calls
	graph
done
put -q set_graph_function
for function in "$OUTER" "$INNER"; do
	write set_graph_notrace "$function" | calls
	graph
done
put -q set_graph_notrace
write tracing_thresh 5000000
values tracing_thresh
graph
write tracing_thresh slow
write tracing_thresh 0
write current_tracer nop
