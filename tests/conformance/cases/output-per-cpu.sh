# The CPU is unknown, so counts are summed over all.
total() { awk -F ': ' -v name="$1" '$1 == name { n += $2 } END { print name ":", n }' per_cpu/cpu*/stats; }
probe p tick "$fx_tick" 'n=%di:s32'
fixture threads
total entries
cat per_cpu/cpu*/trace | numbers -
for pipe in per_cpu/cpu*/trace_pipe; do put -r "$pipe"; done | numbers -
total entries
total 'read events'
sed 's/:.*//' per_cpu/cpu0/stats
exec 3<per_cpu/cpu0/trace_pipe
put -r trace_pipe
put -r per_cpu/cpu0/trace_pipe
exec 3<&-
put -r per_cpu/cpu0/trace_pipe_raw
write per_cpu/cpu0/snapshot 0

mask=$(cat tracing_cpumask)
write tracing_cpumask x 0
fixture tick
write trace_marker 'on no CPU'
numbers
setup tracing_cpumask "$mask"
fixture tick
numbers
