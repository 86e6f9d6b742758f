/* The stack is lowest, so that an overflow faults. */
MEMORY {
    FLASH : ORIGIN = 0, LENGTH = 256K
    STACK : ORIGIN = 0x20000000, LENGTH = 4K
    RAM : ORIGIN = 0x20001000, LENGTH = 5K
    BANKS : ORIGIN = 0x20002400, LENGTH = 7K
}
_stack_end = ORIGIN(STACK);
_stack_start = ORIGIN(STACK) + LENGTH(STACK);
INCLUDE banks.ld
