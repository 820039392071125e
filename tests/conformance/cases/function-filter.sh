# The words that set_ftrace_filter, set_ftrace_notrace and set_graph_* take.
for file in set_ftrace_filter set_ftrace_notrace set_graph_function set_graph_notrace; do
	listed $file
	write $file no_such_function
	write $file "$SYM"
	listed $file
	append $file "$OUTER $INNER" | calls
	listed $file
	append $file "!$OUTER" | calls
	append $file "!$OUTER" | calls
	append $file "!no_such_function"
	listed $file
	write -n $file "$SYM"
	listed $file
	write $file ""
	listed $file
done
write set_ftrace_filter "$SYM:no_such_command"
write set_ftrace_filter "$SYM:mod"
write set_ftrace_filter "0"
write set_ftrace_filter "99999999"
echo "-- a module that is not loaded"
write set_ftrace_filter "a*:mod:absent"
append set_ftrace_filter ":mod:missing"
show set_ftrace_filter
append set_ftrace_filter "!a*:mod:absent"
append set_ftrace_filter "!b*:mod:absent"
show set_ftrace_filter
write set_ftrace_filter ""
show set_ftrace_filter
