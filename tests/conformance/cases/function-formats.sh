# The binary records of the function tracers.
for event in function funcgraph_entry funcgraph_exit; do
	show events/ftrace/$event/format
	sed -n 's/^ID: /id /p' events/ftrace/$event/format
done
