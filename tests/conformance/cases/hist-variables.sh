# Variables and fields carried from one event to another, and what that keeps busy.
define_spans
setup synthetic_events 'span u64 length; char name[]; u64 start'
on synthetic/span
begin=events/fx/begin/trigger end=events/fx/end/trigger
action='hist:keys=id:length=stop-$from:onmatch(fx.begin).span($length,name,fx.begin.start)'
append $begin 'hist:keys=id:from=start if id < 9'
append $end "$action" || cat error_log
triggers fx/begin
triggers fx/end
fixture spans
records
grep -A3 Totals events/fx/end/hist
append $begin '!hist:keys=id:from=start if id < 9'
off synthetic/span
append synthetic_events '!span'
write $begin
triggers fx/begin
append $end "!$action"
triggers fx/begin
# A reference outside an expression does not use the variable up.
append $begin 'hist:keys=id:label=name,who=common_pid.execname'
append $end 'hist:keys=id:vals=$from:sort=id:copy=fx.begin.$from,text=$label'
fixture spans
show events/fx/end/hist
triggers fx/begin
try $end 'hist:keys=$from' 'hist:keys=id:x=$label+1' 'hist:keys=id:x=start,y' 'hist:keys=id:onmatch(fx.begin).span(stop,missing,stop)' \
	'hist:keys=id:onmatch(fx.begin).span($none,name,stop)' 'hist:keys=id,stop:onmatch(fx.begin).span(stop,name,stop)' 'hist:keys=id:from=stop' \
	'hist:keys=stop:x=$from' 'hist:keys=stop:x=fx.end.$from' 'hist:keys=id:from=stop:clear'
write $end
write $begin
