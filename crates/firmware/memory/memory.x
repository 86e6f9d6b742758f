/* cortex-m-rt includes this file by name. The memory is in microbit.ld. */
