for argument in '+0(%di' '+0%di' '+x(%di)' '+(%di)' '+0($comm)' '+0(\"a")' '+0()' ':u8' '\1:u8[2]' '$comm:ustring' \
	'$stack1:string' '+0(%di):symstr[2]' '$stack:symstr' '+0(%di):u8[-1]' '\--1' '%di:b65@0/64' '%di:bogus' '@+' '$stack+1' '$arg1x' \
	'+u0(%zz)' '-u8(-u8(%zz))' '+u0(%di' '+u0(+u0($comm))' '+10(+u0(%di)):b9@0/8' '-8(%di):b9@0/8' '+0(%di):u7'; do
	try kprobe_events "p:e $SYM a=$argument"
done
try uprobe_events "p:fx/e $FIXTURE:$fx_item a=\$arg1" "p:fx/e $FIXTURE:$fx_item a=%di:symstr"
try kprobe_events "p:good $SYM a=+0(%di)x b=\\1:string c=-u8(%si):u8 d=+-4(%si)"
show kprobe_events
