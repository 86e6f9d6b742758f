/* An image that QEMU loads into RAM, which also zeroes .bss. */
ENTRY(start)

SECTIONS {
    .text : { KEEP(*(.text.vectors)) *(.text .text.*) } > RAM
    .rodata : { *(.rodata .rodata.*) } > RAM
    .data : { *(.data .data.* .sdata .sdata.* .got .got2) } > RAM
    .bss : { *(.sbss .sbss.* .bss .bss.*) } > RAM
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table* .MIPS.abiflags .reginfo) }
}

stack_top = ORIGIN(RAM) + LENGTH(RAM);
