# A count is spent only when the trigger changes something.
define_item
define p tick "$fx_tick" 'n=%di:s32'
show events/fx/item/trigger
on fx/item
append events/fx/tick/trigger 'traceon:2' 'enable_event:fx:item:2'
append events/fx/item/trigger 'traceoff:3 if id == 2'
fixture tick items tick items tick items
numbers
triggers fx/tick
triggers fx/item
append events/fx/tick/trigger '!traceon:count=0' '!enable_event:fx:item:count=2' 'snapshot:0' 'stacktrace:18446744073709551615:x' "traceon${TAB}if${TAB}n == 1$CR" \
	'enable_event:fx:item:' 'enable_event fx:item' 'enable_event:ftrace:print' 'disable_hist:fx:item' 'enable_hist:fx:item' '!' '! traceon' 'snapshot:-1'
triggers fx/tick
write events/fx/tick/trigger
triggers fx/tick
append uprobe_events '-:fx/tick'
