setup trace_marker 'plain'
write options/printk-msg-only 1
grep -v '^#' trace
write options/printk-msg-only 0
write -n trace_marker_raw abc
for value in 2 0 x 1; do
	write tracing_on $value
	values tracing_on
done
# Under pause-on-trace, an open trace file stops recording.
setup options/pause-on-trace 1
exec 3<trace
write trace_marker 'while open'
exec 3<&-
write trace_marker 'after'
records
