# The text of function_graph under each of its options.
setup set_ftrace_filter "$OUTER $INNER"
write current_tracer function_graph
fixture sym2
calls <trace
for option in funcgraph-tail funcgraph-proc funcgraph-abstime funcgraph-overrun nofuncgraph-cpu \
	nofuncgraph-duration nofuncgraph-irqs nocontext-info; do
	write trace_options $option
	calls <trace
	case $option in no*) setup trace_options "${option#no}" ;; *) setup trace_options "no$option" ;; esac
done
echo "-- other events are comments"
clear_trace
setup kprobe_events "p:fx/hit $SYM"
on fx/hit
fixture sym
grep -v '^#' trace | calls
clear_trace
setup trace_marker hello
grep -v '^#' trace | calls
echo "-- trace_options has them only while the tracer is set"
grep 'funcgraph\|func_stack' trace_options
write trace_options func_stack_trace
write current_tracer nop
grep 'funcgraph\|func_stack' trace_options
write trace_options funcgraph-cpu
write options/funcgraph-cpu 1
