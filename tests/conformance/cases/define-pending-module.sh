# A probe on a module that is not loaded is accepted, and can be enabled.
try kprobe_events 'p:one no_such_module:start+3' 'p no_such_module:a.b' 'r7:two no_such_module:start'
show kprobe_events
write events/kprobes/enable 1
show set_event kprobe_profile
write events/kprobes/enable 0
kprobe '-:one no_such_module:start' '-:one no_such_module:start+3'
