/* The prefixed interface, on a library without malloc. */
#include "check.h"

enum { AUDIO = 1, VIDEO, NETWORK };
static const char *const names[] = {NULL, "AUDIO", "VIDEO"};

static _Alignas(64) unsigned char bank[64 * 1024];
static tagzone_fault last_fault;

static void start(void)
{
    OK(tagzone_add_region(bank, sizeof bank));
    tagzone_set_tag_names(names, COUNT(names));
}

static bool keep_fault(const tagzone_fault *fault)
{
    last_fault = *fault;
    return true;
}

static void *allocate(size_t size, size_t align, tagzone_tag tag)
{
    void *block;
    OK(tagzone_allocate(size, align, tag, &block));
    return block;
}

static tagzone_usage usage(tagzone_tag tag)
{
    tagzone_usage found;
    OK(tagzone_get_usage(tag, &found));
    return found;
}

static void odd_sizes_do_not_trap(void)
{
    void *blocks[34];
    start();
    for (size_t size = 0; size < COUNT(blocks); size++)
        blocks[size] = memset(allocate(size, 1, AUDIO), (int)size, size);
    OK(tagzone_validate(NULL));
    for (size_t size = 0; size < COUNT(blocks); size++) {
        tagzone_block info;
        OK(tagzone_get_block(blocks[size], &info));
        CHECK(info.address == blocks[size] && info.size == size && info.tag == AUDIO);
        CHECK(is_filled(blocks[size], (int)size, size));
        OK(tagzone_free(blocks[size]));
    }
    CHECK(stats().live_blocks == 0 && stats().used == 0 && stats().peak > 0);
}

static void bad_arguments_are_named(void)
{
    void *block = bank;
    start();
    CHECK(tagzone_allocate(8, 24, AUDIO, &block) == TAGZONE_BAD_ALIGNMENT && !block);
    CHECK(tagzone_allocate(8, 0, TAGZONE_LAST_TAG + 1, &block) == TAGZONE_BAD_TAG);
    CHECK(tagzone_allocate(8, 0, TAGZONE_FIRST_ENGINE_TAG - 1, &block) == TAGZONE_BAD_TAG);
    CHECK(tagzone_allocate(8, 0, 256 + AUDIO, &block) == TAGZONE_BAD_TAG);
    for (size_t less = 0; less < 64; less++) {
        CHECK(tagzone_allocate(SIZE_MAX - less, 0, AUDIO, &block) == TAGZONE_FULL);
        CHECK(tagzone_allocate(SIZE_MAX / 2 - less, 1, AUDIO, &block) == TAGZONE_FULL);
    }
    CHECK(tagzone_add_region(bank + 100, 1000) == TAGZONE_OVERLAPS);
    CHECK(tagzone_add_region(NULL, 1000) == TAGZONE_BAD_REGION);
    CHECK(tagzone_add_region(&block, sizeof block) == TAGZONE_BAD_REGION);
    CHECK(strstr(tagzone_status_text(TAGZONE_BAD_ALIGNMENT), "power of two"));
    OK(tagzone_free(NULL));
}

static void alignment_survives_resizing_and_freeing(void)
{
    start();
    size_t whole = tagzone_largest_free();
    void *block = memset(allocate(64, 128, AUDIO), 7, 64);
    void *neighbour = allocate(200, 0, VIDEO), *page = allocate(1, 4096, VIDEO), *old = block;
    CHECK(is_aligned(page, 4096) && is_aligned(neighbour, _Alignof(max_align_t)));
    CHECK(tagzone_resize(&block, sizeof bank, 128) == TAGZONE_FULL && block == old);
    OK(tagzone_resize(&block, 4096, 128));
    CHECK(is_aligned(block, 128) && is_filled(block, 7, 64) && usage(AUDIO).bytes == 4096);
    OK(tagzone_free(block));
    OK(tagzone_free(neighbour));
    OK(tagzone_free(page));
    CHECK(tagzone_largest_free() == whole && allocate(whole, 8, AUDIO));
}

static void count_block(void *count, const tagzone_block *block)
{
    *(size_t *)count += block->tag == VIDEO;
}

static void tags_are_lifetimes(void)
{
    void *blocks[30];
    size_t freed = 0, seen = 0;
    text_buffer table = {""};
    start();
    for (size_t index = 0; index < COUNT(blocks); index++)
        blocks[index] = allocate(11, 0, AUDIO + index % 3);
    OK(tagzone_retag(blocks[0], VIDEO));
    OK(tagzone_walk(count_block, &seen));
    tagzone_write_table(append, &table);
    CHECK(seen == 11 && strstr(table.text, "99        9  AUDIO\n") && strstr(table.text, "10  tag 3\n"));
    OK(tagzone_free_tags(VIDEO, NETWORK, &freed));
    CHECK(freed == 21 && usage(AUDIO).blocks == 9 && stats().live_blocks == 9);
    CHECK(tagzone_contains(blocks[3]) && !tagzone_contains(blocks[0]));
    CHECK(!tagzone_contains((char *)blocks[3] + 8) && !tagzone_contains(NULL));
    CHECK(!tagzone_contains((void *)64) && !tagzone_contains(&freed));
}

static void *hoard[7];
static size_t hoarded;

static bool give_one_back(size_t size, size_t align)
{
    CHECK(size >= 20000 && align == 8);
    return hoarded != 0 && tagzone_free(hoard[--hoarded]) == TAGZONE_OK;
}

static void the_reclaim_hook_runs_until_it_has_no_more(void)
{
    void *block;
    start();
    while (hoarded < COUNT(hoard))
        hoard[hoarded++] = allocate(9000, 8, VIDEO);
    tagzone_set_reclaim_hook(give_one_back);
    allocate(20000, 8, AUDIO);
    CHECK(hoarded == 5 && stats().failed_requests == 0);
    CHECK(tagzone_allocate(60000, 8, AUDIO, &block) != TAGZONE_OK);
    CHECK(hoarded == 0 && stats().failed_requests == 1);
}

static void without_a_region_the_heap_grows(void)
{
    CHECK(stats().capacity == 0);
    memset(allocate(1 << 20, 0, AUDIO), 1, 1 << 20);
    CHECK(stats().failed_requests == 0);
}

static void faults_reach_the_handler(void)
{
    tagzone_block info;
    tagzone_fault found;
    start();
    tagzone_set_fault_handler(keep_fault);
    char *block = allocate(11, 0, AUDIO), *other = memset(allocate(64, 0, VIDEO), 0, 64);
    damage(block, 11);
    CHECK(tagzone_validate(&found) == TAGZONE_OVERRUN && found.address == (size_t)block);
    CHECK(last_fault.status == TAGZONE_OK);
    CHECK(tagzone_free(block) == TAGZONE_OVERRUN && last_fault.size == 11 && last_fault.tag == AUDIO);
    CHECK(strstr(last_fault.report, "a block of 11 bytes, owned by AUDIO"));
    damage(block, 11);
    OK(tagzone_free(block));
    CHECK(tagzone_free(block) == TAGZONE_DOUBLE_FREE);
    void *strangers[] = {other + 1, other + 16, &info, (void *)4096, bank, bank + sizeof bank};
    for (size_t index = 0; index < COUNT(strangers); index++) {
        CHECK(tagzone_free(strangers[index]) == TAGZONE_NOT_A_BLOCK);
        CHECK(tagzone_retag(strangers[index], AUDIO) == TAGZONE_NOT_A_BLOCK);
        CHECK(tagzone_resize(&strangers[index], 8, 0) == TAGZONE_NOT_A_BLOCK);
        CHECK(tagzone_get_block(strangers[index], &info) == TAGZONE_NOT_A_BLOCK);
    }
    CHECK(tagzone_retag(NULL, AUDIO) == TAGZONE_NOT_A_BLOCK);
    CHECK(last_fault.tag == TAGZONE_NO_TAG && last_fault.size == SIZE_MAX);
}

static void an_overrun_stops_the_program(void)
{
    start();
    void *block = allocate(11, 0, AUDIO);
    damage(block, 11);
    tagzone_free(block);
}

static bool refuse(const tagzone_fault *fault)
{
    (void)fault;
    return false;
}

static void a_handler_may_let_it_stop(void)
{
    tagzone_set_fault_handler(refuse);
    an_overrun_stops_the_program();
}

static void static_blocks_are_read_only_copies(void)
{
    void *seven = tagzone_static_block("7", 2), *copy = seven;
    start();
    CHECK(strcmp(seven, "7") == 0 && !tagzone_static_block("x", 2) && !tagzone_static_block("77", 2));
    OK(tagzone_free(seven));
    OK(tagzone_resize(&copy, 8, 0));
    CHECK(copy != seven && strcmp(copy, "7") == 0 && tagzone_contains(copy));
}

static void scratch_is_all_or_none(void)
{
    tagzone_scratch *scratch;
    tagzone_part parts[] = {{3, 1, NULL}, {600, 64, NULL}}, again[] = {{3, 1, NULL}, {600, 64, NULL}};
    tagzone_part crooked = {8, 3, NULL}, huge[] = {{SIZE_MAX / 2, 1, NULL}, {SIZE_MAX / 2, 1, NULL}};
    start();
    CHECK(tagzone_scratch_create(sizeof bank, VIDEO, &scratch) == TAGZONE_FULL && !scratch);
    OK(tagzone_scratch_create(1024, VIDEO, &scratch));
    for (int frame = 0; frame < 3; frame++) {
        OK(tagzone_scratch_reserve(scratch, parts, 2));
        CHECK(is_aligned(parts[1].address, 64) && is_filled(parts[1].address, 0, 600));
        memset(parts[0].address, 1, 3);
        memset(parts[1].address, 2, 600);
        CHECK(tagzone_scratch_reserve(scratch, again, 2) == TAGZONE_FULL && !again[0].address);
        CHECK(tagzone_scratch_reset(scratch) == TAGZONE_BUSY && is_filled(parts[0].address, 1, 3));
        CHECK(tagzone_scratch_destroy(scratch) == TAGZONE_BUSY);
        OK(tagzone_scratch_release(scratch));
        OK(tagzone_scratch_reset(scratch));
    }
    CHECK(tagzone_scratch_release(scratch) == TAGZONE_MISUSE);
    CHECK(tagzone_scratch_reserve(scratch, &crooked, 1) == TAGZONE_BAD_ALIGNMENT);
    CHECK(tagzone_scratch_reserve(scratch, huge, 2) == TAGZONE_FULL);
    OK(tagzone_scratch_destroy(scratch));
    CHECK(stats().live_blocks == 0);
}

static void malloc_is_still_libcs(void)
{
    start();
    void *block = malloc(8);
    CHECK(block && stats().live_blocks == 0);
    free(block);
}

int main(void)
{
    RUN(odd_sizes_do_not_trap);
    RUN(bad_arguments_are_named);
    RUN(alignment_survives_resizing_and_freeing);
    RUN(tags_are_lifetimes);
    RUN(the_reclaim_hook_runs_until_it_has_no_more);
    RUN(without_a_region_the_heap_grows);
    RUN(faults_reach_the_handler);
    STOPS(an_overrun_stops_the_program, "a block of 11 bytes, owned by AUDIO");
    STOPS(a_handler_may_let_it_stop, "tagzone: overrun at");
    RUN(static_blocks_are_read_only_copies);
    RUN(scratch_is_all_or_none);
    RUN(malloc_is_still_libcs);
}
