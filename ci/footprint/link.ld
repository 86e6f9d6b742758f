/* Keeps only what the three calls reach, with the compiler's routines (memcpy, division) apart. */
ENTRY(allocate)
EXTERN(allocate deallocate reallocate)

SECTIONS {
    .builtins : { *libcompiler_builtins*:*(.text .text.* .rodata .rodata.*) }
    .allocator : { *(.text .text.* .rodata .rodata.* .data .data.*) }
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}
