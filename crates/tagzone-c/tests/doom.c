/* Doom's layer, under a stand-in engine whose I_Error leaves by longjmp. */
#include <setjmp.h>
#include <stdarg.h>

#include "check.h"
#include "z_zone.h"

static unsigned char zone[128 * 1024];
static int zone_size = sizeof zone;
static jmp_buf escape;
static bool expecting;
static char error[256];

unsigned char *I_ZoneBase(int *size)
{
    *size = zone_size;
    return zone;
}

void I_Error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, sizeof error, format, arguments);
    va_end(arguments);
    if (!expecting)
        fprintf(stderr, "I_Error: %s\n", error);
    CHECK(expecting);
    longjmp(escape, 1);
}

#define FATAL(call, text)                                                                          \
    do {                                                                                           \
        expecting = true, error[0] = 0;                                                            \
        if (!setjmp(escape))                                                                       \
            call;                                                                                  \
        expecting = false;                                                                         \
        CHECK(strstr(error, text));                                                                \
    } while (0)

static void owners_follow_their_blocks(void)
{
    void *owner = NULL, *heir = NULL;
    Z_Init();
    CHECK(Z_ZoneSize() == sizeof zone);
    for (int size = 0; size <= 33; size++) {
        void *block = memset(Z_Malloc(size, PU_STATIC, &owner), 1, (size_t)size);
        CHECK(owner == block && is_aligned(block, _Alignof(max_align_t)));
        Z_CheckHeap();
        Z_Free(block);
        CHECK(!owner);
    }
    Z_ChangeUser(Z_Malloc(11, PU_LEVEL, &owner), &heir);
    CHECK(heir == owner);
    Z_FreeTags(PU_LEVEL, PU_LEVEL);
    CHECK(!heir && owner);
}

static void owners_may_live_in_the_zone(void)
{
    Z_Init();
    for (int table_first = 0; table_first < 2; table_first++) {
        void *early = Z_Malloc(40, PU_LEVEL, NULL);
        void **table = Z_Malloc(3 * sizeof *table, PU_LEVEL, NULL);
        Z_ChangeUser(early, &table[0]);
        Z_Malloc(40, PU_LEVEL, &table[1]);
        Z_Free(Z_Malloc(40, PU_CACHE, &table[2]));
        CHECK(table[0] == early && table[1] && !table[2]);
        if (table_first)
            Z_Free(table);
        Z_FreeTags(PU_LEVEL, PU_PURGELEVEL - 1);
        Z_CheckHeap();
        CHECK(stats().live_blocks == 0);
    }
}

typedef struct link {
    struct link *previous, *next;
    int number;
} node;

static void a_freed_block_can_still_be_read(void)
{
    node *first = NULL;
    int seen = 0;
    Z_Init();
    for (int number = 50; number > 0; number--) {
        node *added = Z_Malloc(sizeof *added, PU_LEVSPEC, NULL);
        *added = (node){added, first, number};
        first = added;
    }
    for (node *at = first; at; at = at->next) {
        Z_Free(at);
        CHECK(at->previous == at && at->number == ++seen);
    }
    CHECK(seen == 50);
}

static void tag_ranges_go_together(void)
{
    /* In no order, as the layer numbers them by first use. */
    const int tags[] = {PU_LEVSPEC, PU_STATIC, PU_CACHE, PU_LEVEL, 200, PU_SOUND, PU_PURGELEVEL};
    void *owners[COUNT(tags)], *outsider;
    Z_Init();
    OK(tagzone_allocate(8, 0, PU_LEVEL, &outsider));
    for (size_t index = 0; index < COUNT(tags); index++)
        Z_Malloc(11, tags[index], &owners[index]);
    Z_FreeTags(PU_LEVEL, PU_PURGELEVEL - 1);
    for (size_t index = 0; index < COUNT(tags); index++)
        CHECK(!owners[index] == (tags[index] == PU_LEVEL || tags[index] == PU_LEVSPEC));
    Z_FreeTags(-1, 1000);
    CHECK(stats().live_blocks == 1 && tagzone_contains(outsider));
}

static void the_oldest_cache_is_purged(void)
{
    static void *lumps[12];
    Z_Init();
    for (size_t index = 0; index < COUNT(lumps); index++)
        memset(Z_Malloc(10000, PU_CACHE, &lumps[index]), (int)index, 10000);
    CHECK(Z_FreeMemory() > 125000 && Z_FreeMemory() < (int)sizeof zone);
    int before = Z_FreeMemory();
    Z_ChangeTag(lumps[0], PU_STATIC);
    CHECK(Z_FreeMemory() == before - 10000);
    Z_ChangeTag(lumps[1], PU_CACHE);
    Z_Malloc(18000, PU_LEVEL, NULL);
    CHECK(lumps[0] && lumps[1] && !lumps[2] && !lumps[3] && is_filled(lumps[4], 4, 10000));
    FATAL(Z_Malloc(120000, PU_LEVEL, NULL), "Z_Malloc: 120000 bytes with tag");
    CHECK(strstr(error, "out of memory") && is_filled(lumps[0], 0, 10000));
}

static void misuse_goes_to_i_error(void)
{
    static void *owner, *block;
    Z_Init();
    block = memset(Z_Malloc(43, PU_LEVEL, NULL), 0, 43);
    FATAL(Z_Malloc(8, PU_PURGELEVEL, NULL), "needs an owner");
    FATAL(Z_ChangeTag(block, PU_CACHE), "Z_ChangeTag: a purgeable block needs an owner");
    CHECK(strstr(error, "doom.c:"));
    FATAL(Z_ChangeUser(Z_Malloc(8, PU_CACHE, &owner), NULL), "Z_ChangeUser: misuse");
    FATAL(Z_Malloc(-1, PU_STATIC, NULL), "negative");
    FATAL(Z_Malloc(8, 256, &owner), "the tag is out of range");
    FATAL(Z_ChangeTag(block, -1), "the tag is out of range");
    FATAL(Z_Free(&owner), "Z_Free: not-a-block");
    FATAL(Z_ChangeTag((char *)block + 16, PU_STATIC), "not-a-block");
    damage(block, 43);
    FATAL(Z_CheckHeap(), "a block of 43 bytes, owned by PU_LEVEL");
    FATAL(Z_Free(block), "Z_Free: overrun");
    FATAL(Z_FreeTags(PU_LEVEL, PU_LEVEL), "Z_FreeTags: overrun");
    damage(block, 43);
    Z_Free(block);
    FATAL(Z_Free(block), "Z_Free: ");
}

static void tags_run_out_cleanly(void)
{
    static void *owner;
    Z_Init();
    for (int tag = 0; tag < 95; tag++)
        Z_Malloc(8, 2 * tag, &owner);
    FATAL(Z_Malloc(8, 1, NULL), "the tag is out of range");
}

static void a_bad_zone_is_fatal(void)
{
    zone_size = 4;
    FATAL(Z_Init(), "Z_Init: the region is");
}

static void dumps_list_the_blocks(void)
{
    text_buffer dump = {""};
    void *owner;
    FILE *file = tmpfile();
    Z_Init();
    Z_Malloc(1234, PU_STATIC, NULL);
    Z_Malloc(77, 200, &owner);
    CHECK(file && dup2(fileno(file), STDOUT_FILENO) >= 0);
    Z_DumpHeap(PU_STATIC, PU_LEVEL);
    damage(owner, 77);
    Z_FileDumpHeap(stdout);
    damage(owner, 77);
    fflush(stdout);
    CHECK(pread(STDOUT_FILENO, dump.text, sizeof dump.text - 1, 0) > 0);
    CHECK(strstr(dump.text, "1234 bytes, tag   1 PU_STATIC\nzone of 131072 bytes, tags 0 to 255\n"));
    CHECK(strstr(dump.text, "77 bytes, tag 200 PU_200\nERROR: overrun"));
}

static void others_faults_still_stop(void)
{
    Z_Init();
    Z_Free(Z_Malloc(8, PU_STATIC, NULL));
    tagzone_free(error);
}

int main(void)
{
    RUN(owners_follow_their_blocks);
    RUN(owners_may_live_in_the_zone);
    RUN(a_freed_block_can_still_be_read);
    RUN(tag_ranges_go_together);
    RUN(the_oldest_cache_is_purged);
    RUN(misuse_goes_to_i_error);
    RUN(tags_run_out_cleanly);
    RUN(a_bad_zone_is_fatal);
    RUN(dumps_list_the_blocks);
    STOPS(others_faults_still_stop, "tagzone: not-a-block");
}
