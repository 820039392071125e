# Which mistake is reported when an fprobe's definition has several.
NONE=no_such_function_anywhere
setup dynamic_events "f:taken $SYM a=\$arg1"
try dynamic_events "f:1bad $NONE" "f:one $NONE a=\$nope" "f0:1bad $NONE" "f5:1bad $NONE" "f5:one $SYM%junk" \
	"f:1bad $SYM%junk" "f:1bad $SYM+5" "f:one $SYM+5 a=\$nope" "f5:one $SYM+5" "f:1bad $SYM a=\$nope" "f:one $SYM_DUP a=\$nope" \
	"f:taken $NONE b=\$arg1" "f:taken $NONE%return a=\$arg1" "f:taken $SYM%return b=\$arg1" "f:one $NONE a=@$NONE" "f:one $NONE+x a=\$nope"
show dynamic_events
