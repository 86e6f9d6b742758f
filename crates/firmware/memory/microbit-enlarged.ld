/* Room for the benchmarks' traces. ci/boards.sh tells QEMU the same sizes. */
MEMORY {
    FLASH : ORIGIN = 0, LENGTH = 16M
    RAM : ORIGIN = 0x20000000, LENGTH = 64M
}
