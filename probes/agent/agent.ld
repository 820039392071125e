/* The agent's layout. Each segment costs every traced program a system call, so there are two.

   Zeroed variables are in neither. They take megabytes, which the loader would map in a way that
   counts against RLIMIT_DATA. So they lie in the hole between the segments, and the constructor
   maps that first of all. What is needed earlier must be in .data. */
PHDRS {
  code PT_LOAD FILEHDR PHDRS FLAGS(5);
  data PT_LOAD FLAGS(6);
  dynamic PT_DYNAMIC;
  note PT_NOTE;
  tls PT_TLS;
  frames PT_GNU_EH_FRAME;
  stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
  . = SIZEOF_HEADERS;
  .note.gnu.build-id : { *(.note.gnu.build-id) } :code :note
  .gnu.hash : { *(.gnu.hash) } :code
  .hash : { *(.hash) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .rela.dyn : { *(.rela.*) }
  .rodata : { *(.rodata .rodata.*) }
  .eh_frame_hdr : { *(.eh_frame_hdr) } :code :frames
  .eh_frame : { *(.eh_frame) } :code
  .text : { *(.text .text.*) }
  .stubs : { *(.stubs) }

  .bss ALIGN(4096) (NOLOAD) : {
    HIDDEN(utracefs_variables = .);
    /* To save page faults, the small variables come together, and then a table that starts small. */
    *(.bss.large)
    *(.bss)
    *(.bss._* .bss.utracefs_*)
    *(.bss.*)
    . = ALIGN(4096);
    HIDDEN(utracefs_variables_end = .);
  } :NONE

  .tdata : { *(.tdata .tdata.*) } :data :tls
  .tbss : { *(.tbss .tbss.*) }
  .init_array : { KEEP(*(.init_array .init_array.*)) } :data
  .dynamic : { *(.dynamic) } :data :dynamic
  .got : { *(.got .got.plt) } :data
  .data : { *(.data .data.*) }

  /DISCARD/ : { *(.note.gnu.property) }
}
