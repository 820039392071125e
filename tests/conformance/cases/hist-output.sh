# Less usual columns, a full table, and the snapshot action.
define_item
histogram 'hist:keys=id+1:vals=size*2,n:sort=size*2' 'hist:keys=n.syscall:sort=n if n < 4' 'hist:keys=id:vals=hitcount.graph,hitcount.percent:sort=id:nohitcount' \
	'hist:keys=id.log2,id.buckets=10:sort=id' 'hist:keys=size.sym,size.sym-offset if n == 1'
on fx/item
clear_trace
histogram 'hist:keys=id:s=size:sort=id:onmax($s).save(size):onmax($s).snapshot() if n < 6'
numbers snapshot
numbers
try events/fx/item/trigger 'hist:keys=n:t=size:onchange($t).snapshot()'
write events/fx/item/trigger
define p tick "$fx_tick" 'n=%di:s32'
setup events/fx/tick/trigger 'hist:keys=n:size=128'
fixture flood
tail -n 4 events/fx/tick/hist
