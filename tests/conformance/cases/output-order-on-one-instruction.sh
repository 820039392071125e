# The order of the records of several events on one instruction.

# order SCENARIO: the events of the first call, in the order of their records.
order() {
	clear_trace trace
	fixture "$1"
	strip_context <trace | awk '{ if (seen[$1]++) exit; s = s " " $1 } END { print "order" s }'
}

# orders FILE SCENARIO DEFINITION...: defines a, b and c, and enables them in several ways.
orders() {
	file=$1 scenario=$2
	shift 2
	echo "== $*"
	setup "$file" "$@"
	on g/a g/b g/c && order "$scenario"
	off g/a && on g/a && order "$scenario"
	off g && on g/c g/a g/b && order "$scenario"
	off g && on g && order "$scenario"
	off g && setup set_event 'g:*' && order "$scenario"
	forget "$file"
}

orders kprobe_events sym "p:g/a $SYM" "p:g/b $SYM" "p:g/c $SYM"
orders kprobe_events sym "r:g/a $SYM" "r:g/b $SYM" "r:g/c $SYM"
orders kprobe_events sym "r:g/a $SYM" "p:g/b $SYM" "r:g/c $SYM"
orders uprobe_events items "p:g/a $FIXTURE:$fx_item" "p:g/b $FIXTURE:$fx_item" "p:g/c $FIXTURE:$fx_item"
orders uprobe_events items "r:g/a $FIXTURE:$fx_item" "r:g/b $FIXTURE:$fx_item" "r:g/c $FIXTURE:$fx_item"
orders uprobe_events items "r:g/a $FIXTURE:$fx_item" "p:g/b $FIXTURE:$fx_item" "r:g/c $FIXTURE:$fx_item"
orders dynamic_events sym "f:g/a $SYM" "f:g/b $SYM" "f:g/c $SYM"
orders dynamic_events sym "f:g/a $SYM%return" "f:g/b $SYM%return" "f:g/c $SYM%return"
