# A marker that does not fit the smallest page is cut short, whatever the size of a page.
write_long() {
	clear_trace
	put -c -n trace_marker "$(repeat x 9000)"
	grep 'char data' events/header_page
}
show events/header_page events/header_event
write_long
for size in 0 513 5; do write buffer_subbuf_size_kb $size; done
values buffer_subbuf_size_kb
write_long
setup buffer_subbuf_size_kb 4
