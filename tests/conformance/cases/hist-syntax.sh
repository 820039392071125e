# How histograms are listed, and the edges of their grammar.
define_item
file=events/fx/item/trigger
for text in 'keys=id:size=100' 'keys=id:size=64' 'keys=id:size=131073' 'keys=id:size=0x1000:NOHC:vals=n' 'keys=cpu,stacktrace' 'keys=common_cpu.hex,common_stacktrace' \
	'keys=size.sym,n.sym-offset,id.syscall' 'keys=size.bucket=0x10' 'keys=size.buckets' 'keys=id.execname' 'keys=id.percent' 'keys=id.stacktrace' 'keys=id,n,size,name' 'keys=name,name' \
	'keys=id:vals=n,size,id' 'keys=id:vals=n,size,hitcount' 'keys=id:vals=hitcount.percent,hitcount' 'keys=id:vals=size.sym' 'keys=id:x=size.log2' 'keys=id,' 'keys=id:' 'keys=id, n' \
	'keys=$k:k=id:v=size:vals=$v' 'keys=id+1,size/8:sort=size/8' 'keys=id:x=-(n),y=-(n+1),z=0x10*2' 'keys=id:x=-n' 'keys=id:x=-(n)+1' 'keys=id:x=n+' 'keys=id:x=1y' \
	'keys=common_timestamp.usecs:clock=mono' 'keys=common_timestamp:clock=sundial' 'keys=id:clock=sundial' "keys=id${TAB}if${TAB}n == 1$CR" 'keys=id if' 'keys=id  if  n == 1' \
	'keys=id:s=size:onmax($s).save(id):onchange($s).save(name)' 'keys=id:s=size:onmax($s).save(missing)' 'keys=id:s=size:onmax($s' 'keys=id:onmatch(fx.item' \
	'keys=id:onmatch(fx.item).save(id)' 'keys=id:s=size:onmax($s).snapshot(' 'keys=id:s=size:onmax($s).save( id , name )' "keys=id:$(repeat 'v%d=n,' 16)last=n"; do
	try $file "hist:$text"
	grep -v '^#' $file
	put -q $file
done
