# Where a trigger acts, relative to the record that fires it.
define_item
on fx/item
round() {
	echo "== $*"
	setup events/fx/item/trigger "$@"
	fixture items
	numbers
	numbers snapshot
	for text; do setup events/fx/item/trigger "!$text"; done
	setup tracing_on 1
	setup snapshot 2
	clear_trace
}
round snapshot:1
round snapshot:2 hist:keys=id
setup tracing_on 0
round traceon
setup tracing_on 0
round traceon hist:keys=id
round 'disable_event:fx:item if n == 3'
round 'enable_event:fx:item if n == 3'
setup events/fx/item/filter 'n != 4'
round 'traceoff if n == 4'
setup events/fx/item/filter 0
# A synthetic record follows the one that caused it, in every instance that enables it.
setup synthetic_events 'echoed s32 n'
put -m instances/other
setup instances/other/events/synthetic/echoed/enable 1
on synthetic/echoed
setup events/fx/item/trigger 'hist:keys=n:m=n*10:onmatch(fx.item).echoed($m) if n < 3'
fixture items
numbers
numbers instances/other/trace
