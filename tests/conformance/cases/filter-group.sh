# A group's filter goes to each event that has its fields.
define_item
define p tick "$fx_tick" 'n=%di:s32'
on fx/item fx/tick
show events/fx/filter
for text in 'n > 5' 'id == 2' 'missing == 1' '(n' 'n == 1' 0; do
	try events/fx/filter "$text"
	show events/fx/filter events/fx/item/filter events/fx/tick/filter
	clear_trace
	fixture tick items
	numbers
done
