/* OpenJK's zone interface on tagzone. No Rust frame is live when one of the engine's hooks runs. */
#include "z_memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "../z_call.h"

#ifdef __cplusplus
#define LEAST_ALIGN alignof(max_align_t)
#else
#define LEAST_ALIGN _Alignof(max_align_t)
#endif

/* Static, since the engine may keep it after leaving by longjmp. */
static char message[256];

static bool passes(const char *function, tagzone_status status)
{
    if (status != TAGZONE_OK) {
        snprintf(message, sizeof message, "%s: %s", function, z_explain(status));
        z_engine.fatal(message);
    }
    return status == TAGZONE_OK;
}

/* On first use, since a C++ constructor may allocate before main. */
static void start(void)
{
    static bool started;
    if (!started) {
        started = true;
        tagzone_set_fault_handler(z_keep_fault);
        tagzone_set_engine_tag_names(z_engine.tag_names, (size_t)z_engine.tag_count);
    }
}

static tagzone_tag heap_tag(int tag)
{
    bool known = tag >= 0 && tag < z_engine.tag_count && tag < Z_ENGINE_TAGS;
    return known ? TAGZONE_FIRST_ENGINE_TAG + (tagzone_tag)tag : TAGZONE_NO_TAG;
}

static const char *name_of(int tag)
{
    return z_engine.tag_names && z_engine.tag_names[tag] ? z_engine.tag_names[tag] : "unnamed";
}

/* Whether this is a block of this layer. It is fatal unless it is that or a static block. */
static bool is_ours(const char *function, const void *block, tagzone_block *info)
{
    tagzone_status status = tagzone_get_block(block, info);
    if (status != TAGZONE_OK) {
        /* The whole report names the block's owner. */
        if (tagzone_validate(&z_fault) != status || z_fault.address != (size_t)block)
            z_fault.status = TAGZONE_OK;
        info->size = 0;
        return passes(function, status);
    }
    if (z_is_engine_tag(info->tag))
        return true;
    if (tagzone_static_block(block, info->size) != block)
        passes(function, TAGZONE_NOT_A_BLOCK);
    return false;
}

void *Z_Malloc(int size, int tag, int zero, int align)
{
    void *block;
    tagzone_status status;
    tagzone_tag own = heap_tag(tag);
    size_t alignment = (size_t)align > LEAST_ALIGN ? (size_t)align : LEAST_ALIGN;
    start();
    if (size < 0) {
        snprintf(message, sizeof message, "Z_Malloc: the size %d is negative", size);
        z_engine.fatal(message);
        return NULL;
    }
    if (!passes("Z_Malloc", own == TAGZONE_NO_TAG ? TAGZONE_BAD_TAG : TAGZONE_OK))
        return NULL;
    if (size == 0)
        return tagzone_static_block(NULL, 0);
    do
        status = Z_CALL(tagzone_allocate((size_t)size, alignment, own, &block));
    while ((status == TAGZONE_FULL || status == TAGZONE_FRAGMENTED) && z_engine.recover &&
           z_engine.recover(size));
    if (status != TAGZONE_OK) {
        snprintf(message, sizeof message, "Z_Malloc: %d bytes for %s: %s", size, name_of(tag),
                 z_explain(status));
        z_engine.fatal(message);
        return NULL;
    }
    return zero ? memset(block, 0, (size_t)size) : block;
}

void *S_Malloc(int size)
{
    return Z_Malloc(size, z_engine.small_tag, 0, 0);
}

char *CopyString(const char *text)
{
    size_t size = strlen(text) + 1;
    void *copy = tagzone_static_block(text, size);
    if (!copy && (copy = S_Malloc(size < INT_MAX ? (int)size : -1)) != NULL)
        memcpy(copy, text, size);
    return (char *)copy;
}

int Z_Free(void *block)
{
    tagzone_block info;
    if (!block || !is_ours("Z_Free", block, &info))
        return 0;
    return passes("Z_Free", Z_CALL(tagzone_free(block))) ? (int)info.size : 0;
}

void Z_MorphMallocTag(void *block, int tag)
{
    tagzone_block info;
    if (is_ours("Z_MorphMallocTag", block, &info))
        passes("Z_MorphMallocTag", Z_CALL(tagzone_retag(block, heap_tag(tag))));
}

int Z_Size(const void *block)
{
    tagzone_block info;
    is_ours("Z_Size", block, &info);
    return (int)info.size;
}

void Z_TagFree(int tag)
{
    tagzone_tag first = heap_tag(tag), last = tag == 0 ? TAGZONE_LAST_ENGINE_TAG : first;
    passes("Z_TagFree", Z_CALL(tagzone_free_tags(first, last, NULL)));
}

typedef struct {
    tagzone_usage all, of[Z_ENGINE_TAGS];
} totals;

static void count_block(void *context, const tagzone_block *block)
{
    totals *sums = (totals *)context;
    if (z_is_engine_tag(block->tag)) {
        tagzone_usage *usage = &sums->of[block->tag - TAGZONE_FIRST_ENGINE_TAG];
        usage->bytes += block->size;
        usage->blocks++;
        sums->all.bytes += block->size;
        sums->all.blocks++;
    }
}

static bool count(const char *function, totals *sums)
{
    memset(sums, 0, sizeof *sums);
    return passes(function, tagzone_walk(count_block, sums));
}

int Z_MemSize(int tag)
{
    totals sums;
    size_t bytes;
    if (!passes("Z_MemSize", heap_tag(tag) == TAGZONE_NO_TAG ? TAGZONE_BAD_TAG : TAGZONE_OK) ||
        !count("Z_MemSize", &sums))
        return 0;
    bytes = tag == 0 ? sums.all.bytes : sums.of[tag].bytes;
    return bytes < INT_MAX ? (int)bytes : INT_MAX;
}

int Z_IsFromZone(const void *pointer, int tag)
{
    tagzone_block info;
    return tagzone_contains(pointer) && tagzone_get_block(pointer, &info) == TAGZONE_OK &&
           (tag == 0 ? z_is_engine_tag(info.tag) : info.tag == heap_tag(tag));
}

void Z_Validate(void)
{
    passes("Z_Validate", tagzone_validate(&z_fault));
}

static void print_usage(const char *name, tagzone_usage usage)
{
    char line[128];
    snprintf(line, sizeof line, "%10lu %8lu  %.80s\n", (unsigned long)usage.bytes,
             (unsigned long)usage.blocks, name);
    z_engine.print(line);
}

void Z_Details_f(void)
{
    totals sums;
    int tag;
    if (!count("Z_Details_f", &sums))
        return;
    z_engine.print("     bytes   blocks  tag\n");
    for (tag = 0; heap_tag(tag) != TAGZONE_NO_TAG; tag++)
        if (sums.of[tag].blocks != 0)
            print_usage(name_of(tag), sums.of[tag]);
    print_usage("in all", sums.all);
}
