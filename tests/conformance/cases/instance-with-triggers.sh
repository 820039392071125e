# rmdir of an instance that has triggers.
define_item
define_spans
setup synthetic_events 'made u64 id'

# removes EVENT=TRIGGER...: gives an instance these triggers, and removes it.
removes() {
	echo "== $*"
	put -m instances/a
	for each; do setup "instances/a/events/${each%%=*}/trigger" "${each#*=}"; done
	put -v -d instances/a
	exists instances/a
	[ -d instances/a ] || return 0
	for each; do triggers "../instances/a/events/${each%%=*}"; done
	undo=
	for each; do undo="$each$LF$undo"; done
	printf %s "$undo" | while read -r each; do setup "instances/a/events/${each%%=*}/trigger" "!${each#*=}"; done
	put -v -d instances/a
}

removes fx/item=traceoff
removes 'fx/item=traceon:3 if n > 1'
removes fx/item=stacktrace
removes fx/item=snapshot
removes fx/item=enable_event:fx:begin
removes fx/item=disable_event:fx:item
removes fx/item=enable_hist:fx:begin
removes fx/item=hist:keys=n
removes fx/item=hist:name=shared:keys=n
removes fx/item=hist:keys=n:first=size
removes fx/begin=hist:keys=id:first=start 'fx/end=hist:keys=id:took=stop-$first'
removes 'fx/begin=hist:keys=id:onmatch(fx.begin).made(id)'
removes 'fx/item=hist:keys=n:onmatch(fx.item).save(size)'
removes fx/item=hist:keys=n fx/item=traceoff
removes ftrace/print=traceoff
removes ftrace/print=hist:keys=common_pid
values events/fx/item/enable events/fx/begin/enable
append synthetic_events '!made'
uprobe '-:fx/item' '-:fx/begin' '-:fx/end'
