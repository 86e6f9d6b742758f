/* The whole image is loaded into RAM. The stack grows down from RAM's end. */
MEMORY { RAM : ORIGIN = 0x40000000, LENGTH = 64M }
ENTRY(trap_table)

SECTIONS {
    .text : { KEEP(*(.text.traps)) *(.text .text.*) } > RAM
    .rodata : { *(.rodata .rodata.*) } > RAM
    .data : { *(.data .data.*) } > RAM
    .bss (NOLOAD) : ALIGN(8) {
        bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(8);
        bss_end = .;
    } > RAM
    /DISCARD/ : { *(.eh_frame) }
}

stack_top = ORIGIN(RAM) + LENGTH(RAM);
ASSERT(bss_end + 64K <= stack_top, "less than 64 KiB is left for the stack");
