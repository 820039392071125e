# f: probes. Where in the function they sit is the kernel's affair, so only names and values are compared.
try dynamic_events "f:one $SYM mode=\$arg3:u16" "f10:two $SYM%return result=\$retval:s32" "f $SYM2" "f $SYM2%return" \
	"f:three $SYM2 r=\$retval:s32" "f:e $SYM+5" 'f:e no_such_function_anywhere' "f5:e $SYM" "f:e $SYM%ret" "f:one $SYM mode=\$arg3:u16"
kprobe "f:four $SYM"
show dynamic_events kprobe_events kprobe_profile events/fprobes/two/format
on fprobes/one fprobes/two
fixture sym
records | sed 's/(.*)/(PLACE)/'
append dynamic_events '-:one'
off fprobes/one fprobes/two
append dynamic_events '-:one' "-:two $SYM" '!f:fprobes/three'
show dynamic_events
write dynamic_events
