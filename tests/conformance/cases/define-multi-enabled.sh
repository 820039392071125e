# An enabled event takes further probes, but gives up none.
setup kprobe_events "p:multi $SYM n=%dx:u16"
on kprobes/multi
try kprobe_events "p:multi $SYM2 n=%dx:u16" "p:multi $SYM2 n=%dx:u16"
fixture sym sym2
numbers
kprobe "-:multi $SYM"
fixture sym sym2
numbers
kprobe "p:multi $SYM n=%dx:u16" "-:multi $SYM n=%si:u16" '-:multi'
show kprobe_events
values events/kprobes/multi/enable
