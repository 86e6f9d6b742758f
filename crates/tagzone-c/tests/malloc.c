/* The malloc family. Built with -fno-builtin, so that every call is really made. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>

#include "check.h"

#define REFUSED(call, code) CHECK((errno = 0, !(call)) && errno == (code))

/* Hides a value from the compiler, which rejects some of these calls. */
static volatile size_t most = SIZE_MAX;

static void *hidden(void *pointer)
{
    void *volatile copy = pointer;
    return copy;
}

static void blocks_suit_any_type(void)
{
    for (size_t size = 1; size <= 33; size++) {
        void *odd = memset(malloc(size), 1, size);
        volatile double *number = malloc(sizeof *number);
        CHECK(is_aligned(odd, _Alignof(max_align_t)) && malloc_usable_size(odd) == size);
        CHECK(is_aligned((void *)number, _Alignof(max_align_t)) && tagzone_contains(odd));
        *number = 0.5;
        if (size % 3 == 0)
            free(odd);
    }
}

static void libc_allocates_here_too(void)
{
    tagzone_block info;
    text_buffer table = {""};
    char *copy = strdup("eleven byte");
    OK(tagzone_get_block(copy, &info));
    CHECK(info.tag == TAGZONE_MALLOC_TAG && info.size == 12);
    tagzone_write_table(append, &table);
    CHECK(strstr(table.text, "  malloc\n"));
    free(copy);
}

static void null_and_size_zero(void)
{
    size_t before = stats().live_blocks;
    void *blocks[] = {malloc(0), malloc(0), calloc(0, 8), calloc(8, 0), realloc(NULL, 0), realloc(NULL, 5)};
    CHECK(blocks[0] != blocks[1] && stats().live_blocks == before + COUNT(blocks));
    errno = EDOM;
    for (size_t index = 0; index < COUNT(blocks); index++) {
        CHECK(is_aligned(blocks[index], _Alignof(max_align_t)));
        if (index % 2)
            free(blocks[index]);
        else
            CHECK(!realloc(blocks[index], 0));
    }
    free(NULL);
    CHECK(errno == EDOM && stats().live_blocks == before && malloc_usable_size(NULL) == 0);
}

static void huge_sizes_are_refused(void)
{
    void *block = memset(malloc(40), 7, 40);
    for (size_t less = 0; less < 64; less++) {
        REFUSED(malloc(most - less), ENOMEM);
        REFUSED(realloc(hidden(block), most - less), ENOMEM);
        REFUSED(aligned_alloc(4096, most - less), ENOMEM);
        REFUSED(pvalloc(most - less), ENOMEM);
    }
    REFUSED(malloc(most / 2 + 1), ENOMEM);
    REFUSED(calloc(most / 256 + 2, 256), ENOMEM); /* 16777217 on 32 bits */
    REFUSED(reallocarray(hidden(block), most / 2 + 1, 2), ENOMEM);
    if (sizeof(size_t) == 8)
        REFUSED(realloc(hidden(block), most / 4), ENOMEM);
    CHECK(is_filled(block, 7, 40) && malloc_usable_size(block) == 40);
    free(block);
}

static void calloc_zeroes_used_memory(void)
{
    const size_t sizes[] = {1, 11, 300, 70000, (4 << 20) + 3};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        size_t size = sizes[index];
        void *dirty = memset(malloc(size), 0xff, size);
        uintptr_t place = (uintptr_t)dirty;
        free(dirty);
        void *block = calloc(size, 1);
        CHECK((uintptr_t)block == place && is_filled(block, 0, size));
        free(block);
    }
}

static void realloc_keeps_every_byte(void)
{
    const size_t sizes[] = {1, 11, 9, 250, 3000, 100, 70000, 200000, 65000, 3};
    size_t old = 0;
    void *block = NULL;
    for (size_t step = 0; step < COUNT(sizes); step++) {
        size_t size = sizes[step];
        block = realloc(block, size);
        CHECK(is_aligned(block, _Alignof(max_align_t)) && malloc(24));
        CHECK(is_filled(block, (int)step, old < size ? old : size));
        memset(block, (int)step + 1, old = size);
        OK(tagzone_validate(NULL));
    }
    CHECK(malloc_usable_size(reallocarray(block, 3, 5)) == 15);
}

static void alignments(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = stats().used;
    void *block = &block;
    const size_t bad[] = {0, 3, 24, most};
    for (size_t index = 0; index < COUNT(bad); index++) {
        REFUSED(aligned_alloc(bad[index], 48), EINVAL);
        REFUSED(memalign(bad[index], 48), EINVAL);
        CHECK(posix_memalign(&block, bad[index], 48) == EINVAL);
    }
    CHECK(posix_memalign(&block, sizeof(void *) / 2, 48) == EINVAL);
    CHECK(posix_memalign(&block, 64, most) == ENOMEM && block == &block);
    REFUSED(aligned_alloc(most / 2 + 1, 1), ENOMEM);
    for (size_t align = sizeof(void *); align <= 1 << 20; align *= 2) {
        CHECK(posix_memalign(&block, align, 11) == 0);
        void *blocks[] = {block, aligned_alloc(align, 1), memalign(align, 3 * align)};
        for (size_t index = 0; index < COUNT(blocks); index++) {
            CHECK(is_aligned(blocks[index], align) && is_aligned(blocks[index], _Alignof(max_align_t)));
            free(blocks[index]);
        }
    }
    CHECK(is_aligned(block = valloc(1), page) && malloc_usable_size(block) == 1);
    free(block);
    CHECK(is_aligned(block = pvalloc(page + 1), page) && malloc_usable_size(block) == 2 * page);
    free(block);
    CHECK(stats().used == before);
}

static void overrun(void)
{
    void *block = malloc(11);
    damage(hidden(block), 11);
    free(block);
}

static void double_free(void)
{
    void *block = malloc(11), *again = hidden(block);
    free(block);
    free(again);
}

static void foreign_pointer(void)
{
    free(hidden((void *)4096));
}

static void interior_pointer(void)
{
    CHECK(realloc(hidden((char *)calloc(64, 1) + 16), 100));
}

static void size_of_a_stack_address(void)
{
    int local = 0;
    malloc_usable_size(hidden(&local));
}

static bool go_on(const tagzone_fault *fault)
{
    (void)fault;
    return true;
}

static void overrun_with_a_handler(void)
{
    tagzone_set_fault_handler(go_on);
    overrun();
}

static void overrun_found_at_exit(void)
{
    setenv("TAGZONE_VALIDATE", "1", 1);
    damage(hidden(malloc(11)), 11);
    exit(0);
}

static void *earliest;

static void allocate_first(void)
{
    earliest = malloc(11);
}

/* Runs before the constructors of every library. */
__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = allocate_first;

static void works_before_any_constructor(void)
{
    CHECK(tagzone_contains(earliest) && stats().failed_requests == 0);
}

int main(void)
{
    RUN(works_before_any_constructor);
    RUN(blocks_suit_any_type);
    RUN(libc_allocates_here_too);
    RUN(null_and_size_zero);
    RUN(huge_sizes_are_refused);
    RUN(calloc_zeroes_used_memory);
    RUN(realloc_keeps_every_byte);
    RUN(alignments);
    STOPS(overrun, "a block of 11 bytes, owned by malloc");
    STOPS(double_free, "tagzone: double-free at");
    STOPS(foreign_pointer, "tagzone: not-a-block at 0x1000");
    STOPS(interior_pointer, "tagzone: not-a-block at");
    STOPS(size_of_a_stack_address, "tagzone: not-a-block at");
    STOPS(overrun_with_a_handler, "tagzone: overrun at");
    STOPS(overrun_found_at_exit, "tagzone: at exit, overrun at");
}
