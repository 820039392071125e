# Which mistake is reported when a kprobe's definition has several.
NONE=no_such_function_anywhere
setup kprobe_events "p:taken $SYM a=%di"
echo '== maxactive, and the location'
try kprobe_events "p5:one $NONE" "r0:one $NONE" "r99999:1bad $SYM+x" "p5:one $SYM%return" "p5:1bad $SYM%junk" "r0:one $SYM a=%nope"
echo '== the location, and the name'
try kprobe_events "p:1bad $NONE" "p:1g/one $NONE" "p:/one $NONE" "p: $NONE" "p:1bad $SYM_DUP" "p:1bad $SYM+x" "p:1bad $SYM%junk" \
	"r:1bad $SYM+5" "p:1bad $SYM+5%return" "p:1bad $SYM+1"
echo '== two in the location'
try kprobe_events "p:one $NONE+x" "p:one $NONE%junk" "p:one $SYM+x%junk" "r:one $NONE+5" "r:one $SYM_DUP+5" "r:one $SYM+1" \
	"p:one $SYM_DUP+x" "p:one $SYM_DUP%junk"
echo '== the location, and an argument'
try kprobe_events "p:one $NONE a=%nope" "p:one $SYM_DUP a=%nope" "r:one $SYM+5 a=%nope" "p:one $SYM+1 a=%nope" \
	"p:one $SYM+1 a=\$arg1" "p:one $SYM+1 a=@$NONE" "p:one $NONE a=@$NONE" "r:one $SYM+1 a=%nope"
echo '== the name, and an argument'
try kprobe_events "p:1bad $SYM a=%nope" "p:1bad $SYM+5 a=\$arg1" "p:1bad $SYM a=@$NONE"
echo '== two arguments'
try kprobe_events "p:one $SYM 1a=%nope" "p:one $SYM a=%nope:nope" "p:one $SYM a=%di:nope b=%nope" "p:one $SYM a=%di a=%nope" \
	"p:one $SYM+5 a=\$arg1 b=%nope" "p:one $SYM+5 a=%nope b=\$arg1" "p:one $SYM+5 a=\$arg1:nope" "p:one $SYM+5 a=\$arg1:string" \
	"p:one $SYM+5 a=\$arg0" "p:one $SYM+5 a=+0(\$arg1):b9@0/8" "p:one $SYM+5 1a=\$arg1" "p:one $SYM a=@$NONE b=%nope" \
	"p:one $SYM+5 a=@$NONE b=\$arg1" "p:one $SYM a=\$retval:nope" "p:one $SYM a=%nope:u8[0]" "p:one $SYM a=%di:nope[99]" \
	"p:one $SYM common_pid="
echo '== an event that exists, and something else'
try kprobe_events "r:taken $NONE a=%di" "p:taken $SYM_DUP b=%di" "r:taken $SYM+5 a=%di" "p:taken $SYM+1 b=%di" "p:taken $SYM+1 a=%di" \
	"r:taken $SYM b=%di" "r:taken $SYM a=%nope" "p:taken $SYM b=@$NONE" "p:taken $SYM a=@$NONE" "p:taken $SYM+5 b=\$arg1" \
	"p:taken $SYM b=%di c=%si"
echo '== too many arguments, and something else'
many=$(repeat ' %%di' 129)
for start in "p:one $NONE" "p:1bad $SYM" "p:one $SYM %nope" "r0:one $SYM" "p:one $SYM+1"; do
	true >error_log
	echo "$start ...: $(put -a kprobe_events "$start$many")"
	sed -n 's/^.*error: //p' error_log
done
show kprobe_events
