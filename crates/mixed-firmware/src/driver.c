/* The C half: a driver that uses malloc and a tag of its own. There is no libc. */
#include "tagzone.h"
#include "tagzone_port.h"

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *block, size_t size);
void free(void *block);

/* Rust has tag 1. */
enum { DRIVER = 2 };
static const char *const names[] = {[DRIVER] = "DRIVER"};

static int error;

void tagzone_port_set_errno(int code)
{
    error = code;
}

bool driver_start(void)
{
    static unsigned char bank[32 * 1024];
    bool refused = !malloc(1) && error == 12;
    tagzone_set_tag_names(names, sizeof names / sizeof *names);
    return refused && tagzone_add_region(bank, sizeof bank) == TAGZONE_OK;
}

/* Stores 64 bits among blocks of odd sizes, which traps unless malloc aligns them. */
bool driver_poll(void)
{
    static volatile size_t calls;
    size_t size = calls++ % 33 + 1;
    char *odd = malloc(size), *longer;
    volatile uint64_t *stamp = calloc(1, sizeof *stamp);
    bool good = odd && stamp && *stamp == 0 && (uintptr_t)stamp % _Alignof(max_align_t) == 0;
    if (!good)
        return false;
    *stamp = UINT64_MAX;
    odd[size - 1] = 'z';
    good = (longer = realloc(odd, 100)) && longer[size - 1] == 'z';
    free(longer);
    free((void *)stamp);
    return good;
}

/* Keeps three buffers, and returns a block of malloc's. */
void *driver_open(void)
{
    void *buffer;
    for (int count = 0; count < 3; count++)
        if (tagzone_allocate(128, 64, DRIVER, &buffer) != TAGZONE_OK)
            return NULL;
    error = 0;
    return !calloc(16777217, 256) && error == 12 ? malloc(11) : NULL;
}

size_t driver_close(void *handle)
{
    size_t freed = 0;
    free(handle);
    tagzone_free_tags(DRIVER, DRIVER, &freed);
    return freed;
}
