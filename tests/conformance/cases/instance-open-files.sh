# Any open file keeps its instance, and an instance has settings of its own.
setup kprobe_events "p:one $SYM"
put -m instances/a
for file in trace tracing_on set_event events/kprobes/one/enable per_cpu/cpu0/stats; do
	exec 3<"instances/a/$file"
	put -d instances/a
	exec 3<&-
done
setup instances/a/trace_clock counter
setup instances/a/buffer_size_kb 64
setup instances/a/trace_marker 'in a'
values instances/a/buffer_size_kb buffer_size_kb
grep -o '\[.*\]' trace_clock instances/a/trace_clock
grep -c 'in a' trace instances/a/trace
put -d instances/a
put -m instances/a
values instances/a/buffer_size_kb
