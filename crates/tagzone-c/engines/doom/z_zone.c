/* Doom's zone interface on tagzone. I_Error may longjmp: no Rust frame is live when it is called. */
#include "z_zone.h"

#include <limits.h>

#include "../z_call.h"

/* The engine's own. */
unsigned char *I_ZoneBase(int *size);
void I_Error(const char *format, ...);

#define TAGS 256

/* Doom's tags are sparse, so each gets the next engine tag when it is first used. */
static unsigned char heap_tag_of[TAGS];
static unsigned char doom_tag_of[Z_ENGINE_TAGS];
static const char *names[Z_ENGINE_TAGS];
static unsigned tags_in_use;
static unsigned zone_size;

static void check(const char *function, tagzone_status status)
{
    if (status != TAGZONE_OK)
        I_Error("%s: %s", function, z_explain(status));
}

static const char *name_of(int tag, unsigned index)
{
    static char numbered[Z_ENGINE_TAGS][sizeof "PU_255"];
    switch (tag) {
    case PU_STATIC: return "PU_STATIC";
    case PU_SOUND: return "PU_SOUND";
    case PU_MUSIC: return "PU_MUSIC";
    case PU_LEVEL: return "PU_LEVEL";
    case PU_LEVSPEC: return "PU_LEVSPEC";
    case PU_PURGELEVEL: return "PU_PURGELEVEL";
    case PU_CACHE: return "PU_CACHE";
    default:
        snprintf(numbered[index], sizeof numbered[index], "PU_%u", (unsigned char)tag);
        return numbered[index];
    }
}

static tagzone_tag add_tag(int tag)
{
    if (tag < 0 || tag >= TAGS || tags_in_use == Z_ENGINE_TAGS)
        return TAGZONE_NO_TAG;
    doom_tag_of[tags_in_use] = (unsigned char)tag;
    names[tags_in_use] = name_of(tag, tags_in_use);
    return heap_tag_of[tag] = (unsigned char)(TAGZONE_FIRST_ENGINE_TAG + tags_in_use++);
}

static inline tagzone_tag heap_tag(int tag)
{
    return (unsigned)tag < TAGS && heap_tag_of[tag] ? heap_tag_of[tag] : add_tag(tag);
}

static bool is_between(tagzone_tag tag, int low, int high)
{
    unsigned index = tag - TAGZONE_FIRST_ENGINE_TAG;
    return index < tags_in_use && doom_tag_of[index] >= low && doom_tag_of[index] <= high;
}

void Z_Init(void)
{
    int size = 0;
    unsigned char *base = I_ZoneBase(&size);
    tagzone_set_fault_handler(z_keep_fault);
    tagzone_set_engine_tag_names(names, Z_ENGINE_TAGS);
    if (size != 0)
        check("Z_Init", size < 0 ? TAGZONE_BAD_REGION : tagzone_add_region(base, (size_t)size));
    zone_size = (unsigned)size;
}

void *Z_Malloc(int size, int tag, void *owner)
{
    void *block = NULL;
    tagzone_tag own = heap_tag(tag);
    tagzone_status status;
    if (size < 0 || (tag >= PU_PURGELEVEL && !owner)) {
        I_Error("Z_Malloc: %s", size < 0 ? "the size is negative" : "a purgeable block needs an owner");
        return NULL;
    }
    status = Z_CALL(tagzone_allocate_owned((size_t)size, 0, own, (void **)owner, &block));
    if (status == TAGZONE_OK && tag >= PU_PURGELEVEL)
        status = Z_CALL(tagzone_retag_owned(block, own, true));
    if (status != TAGZONE_OK)
        I_Error("Z_Malloc: %d bytes with tag %d: %s", size, tag, z_explain(status));
    return block;
}

void Z_Free(void *block)
{
    check("Z_Free", Z_CALL(tagzone_free(block)));
}

void Z_FreeTags(int low, int high)
{
    tagzone_tag first, end;
    for (first = TAGZONE_FIRST_ENGINE_TAG; first <= TAGZONE_LAST_ENGINE_TAG; first = end + 1) {
        for (end = first; is_between(end, low, high); end++) {
        }
        if (end != first)
            check("Z_FreeTags", Z_CALL(tagzone_free_tags(first, end - 1, NULL)));
    }
}

void Z_ChangeTag2(void *block, int tag, const char *file, int line)
{
    tagzone_status status = Z_CALL(tagzone_retag_owned(block, heap_tag(tag), tag >= PU_PURGELEVEL));
    if (status != TAGZONE_OK) {
        bool unowned = status == TAGZONE_MISUSE && tag >= PU_PURGELEVEL;
        I_Error("%s:%d: Z_ChangeTag: %s%s", file, line,
                unowned ? "a purgeable block needs an owner: " : "", z_explain(status));
    }
}

void Z_ChangeUser(void *block, void **owner)
{
    check("Z_ChangeUser", Z_CALL(tagzone_set_owner(block, owner)));
}

void Z_CheckHeap(void)
{
    check("Z_CheckHeap", tagzone_validate(&z_fault));
}

static void add_if_purgeable(void *bytes, const tagzone_block *block)
{
    if (is_between(block->tag, PU_PURGELEVEL, INT_MAX))
        *(size_t *)bytes += block->size;
}

int Z_FreeMemory(void)
{
    tagzone_stats stats;
    size_t bytes;
    tagzone_get_stats(&stats);
    bytes = stats.capacity - stats.used;
    check("Z_FreeMemory", tagzone_walk(add_if_purgeable, &bytes));
    return bytes < INT_MAX ? (int)bytes : INT_MAX;
}

unsigned int Z_ZoneSize(void)
{
    return zone_size;
}

typedef struct {
    FILE *file;
    int low, high;
} listing;

static void list_block(void *context, const tagzone_block *block)
{
    const listing *list = (const listing *)context;
    unsigned index = block->tag - TAGZONE_FIRST_ENGINE_TAG;
    if (is_between(block->tag, list->low, list->high))
        fprintf(list->file, "%p %10lu bytes, tag %3d %s\n", block->address,
                (unsigned long)block->size, doom_tag_of[index], names[index]);
}

/* A dump is often made on the way out after an error, so damage is listed and is not fatal. */
static void dump(FILE *file, int low, int high)
{
    listing list = {file, low, high};
    tagzone_fault fault;
    fprintf(file, "zone of %u bytes, tags %d to %d\n", zone_size, low, high);
    tagzone_walk(list_block, &list);
    if (tagzone_validate(&fault) != TAGZONE_OK)
        fprintf(file, "ERROR: %s\n", fault.report);
}

void Z_DumpHeap(int low, int high)
{
    dump(stdout, low, high);
}

void Z_FileDumpHeap(FILE *file)
{
    dump(file, 0, TAGS - 1);
}
