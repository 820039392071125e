# Which mistake is reported when a uprobe's definition has several.
define p taken "$fx_item" 'a=%di'
try uprobe_events 'p:1bad /no/such/file:0x10' 'p:one /no/such/file:0xzz' 'p:one /no/such/file:0x10 a=%nope' 'p:1bad /:0x10' 'p:one /:0x10(' \
	"p:1bad $FIXTURE:0xzz" "p:1bad $FIXTURE:$fx_item(" "p:one $FIXTURE:0xzz(zz)" "p:one $FIXTURE:0xzz%junk" "p:one $FIXTURE:$fx_item%junk(zz)" \
	"p:1bad $FIXTURE:$fx_item a=%nope" "p:one $FIXTURE:0xzz a=%nope" "p:one $FIXTURE:$fx_item a=\$arg1 b=%nope" \
	"p:one $FIXTURE:$fx_item a=\$arg0" "p:one $FIXTURE:$fx_item a=@name:nope" "r:fx/taken $FIXTURE:$fx_item b=%di" \
	"r:fx/taken $FIXTURE:$fx_item a=%nope"
uprobe "p:fx/taken $FIXTURE:$fx_item(0x10) b=%di" "r:fx/taken $FIXTURE:$fx_item(0x10) a=%di"
many=$(repeat ' %%di' 129)
for start in 'p:one /no/such/file:0x10' "p:1bad $FIXTURE:$fx_item" "p:one $FIXTURE:0xzz"; do
	true >error_log
	put -a uprobe_events "$start$many"
	sed -n 's/^.*error: //p' error_log
done
show uprobe_events
