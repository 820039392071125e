# What an event's filter file shows, and text as people save it.
define_item
on fx/item
show events/fx/item/filter
for text in '  id == 2  ' "id${TAB}==${TAB}2$CR" "${LF}id == 2$LF$LF" '' '!' ' 0 ' 'id == 2 && !' '(id == 2 && )' '!= 2' '(id == 2) (n == 1)' \
	'((id == 2) && (n == 1' 'name == "(" || name == ")"' 'id == 123456789012345678901234' 'id == -' 'id == +2' 'id == 09' 'id.hex == 2' 'name.ustring == "apple"'; do
	try events/fx/item/filter "$text"
	cat events/fx/item/filter
done
matches 'id == 2'
write events/fx/item/filter
show events/fx/item/filter
put -v -n events/fx/item/filter 'id == 1'
put -n events/fx/item/filter "$(printf '%4095s' 'id == 3')" "$(printf '%4096s' 'id == 2')"
clear_trace
fixture items
numbers
