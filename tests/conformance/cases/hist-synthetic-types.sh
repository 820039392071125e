# Which parameters a synthetic field takes, and how its records print.
define p item "$fx_item" 'id=%si:s32 tiny=%si:s8 wide=%si:u32 name=+0(%cx):string'
file=events/fx/item/trigger
for type in int s32 u32 pid_t u64 'char[]' 'char[16]' 'char[256]' 'long[]'; do
	setup synthetic_events "one $type value"
	for parameter in id '$var' wide common_pid name '$st'; do
		# Linux refuses these signed pairs; docs/queries.md lists the difference.
		case $type:$parameter in int:id | pid_t:id | s32:common_pid | pid_t:common_pid) continue ;; esac
		echo "$type $parameter: $(put -a $file "hist:keys=id:var=id,st=common_stacktrace:onmatch(fx.item).one($parameter)")"
		put -q $file
	done
	setup synthetic_events '!one'
done
append dynamic_events 's:all s32 a; s8 b; unsigned int c; char d[256]; char[] e; u32 f' 's:synthetic/stack unsigned long[] frames; bool b' 's:other/x u8 a' 's:x' 's: u8 a'
grep '^s' dynamic_events
tail -n 5 events/synthetic/stack/format
append $file 'hist:keys=id:onmatch(fx.item).trace(all,id,tiny,wide,name,name,id) if id < 2'
on synthetic/all
setup events/synthetic/all/filter 'e ~ "a*" || b < 0'
setup events/synthetic/all/trigger 'hist:keys=d,b:sort=b'
fixture items
records
show events/synthetic/all/hist
write synthetic_events
try synthetic_events "crlf u8 a;${TAB}u8 b$CR" ' spaced   u8   a ; ; u8 b # comment' 'bad u8 a[2]' 'bad char[999] a' "many $(repeat 'u8 f%d;' 65)" 'all float a'
show synthetic_events
