/* A whole program for the Malta board, in C alone: the standalone library and its port functions.
 * It passes by reaching tagzone_port_halt with the report of its overrun. */
#include "tagzone.h"
#include "tagzone_port.h"

void *malloc(size_t size);
void free(void *block);

__asm__(".globl start\n"
        "start: la $sp, 0x80400000\n"
        "j main");

static int error, depth, holds;

static void finish(const char *text, int status)
{
    while (*text)
        *(volatile char *)0xb80003f8 = *text++;
    /* Semihosting's call to exit. */
    __asm__ volatile("li $25, 1\n move $4, %0\n sdbbp 1" : : "r"(status) : "$4", "$25");
}

uintptr_t tagzone_port_lock(void)
{
    if (depth++ != 0)
        finish("the lock nested", 1);
    return (uintptr_t)++holds;
}

void tagzone_port_unlock(uintptr_t state)
{
    if (--depth != 0 || state != (uintptr_t)holds)
        finish("the unlock does not pair", 1);
}

void tagzone_port_set_errno(int code)
{
    error = code;
}

void tagzone_port_halt(const char *report)
{
    finish(report, depth != 0 || holds == 0);
}

int main(void)
{
    static char bank[4096];
    volatile char *block;
    if (tagzone_add_region(bank, sizeof bank) != TAGZONE_OK || malloc(4096) || error != 12)
        finish("too large a request was not refused", 1);
    block = malloc(11);
    block[11] ^= 1;
    free((void *)block);
    finish("the overrun was missed", 1);
    return 1;
}
