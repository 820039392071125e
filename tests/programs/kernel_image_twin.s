# The second local function called name_show in kernel_image.
  .text
  .type name_show, @function
name_show:
  nopl 1(%rax,%rax)
  ret
  .size name_show, . - name_show
  .section .note.GNU-stack, "", @progbits
