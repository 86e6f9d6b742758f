// OpenJK's layer from C++, under a stand-in engine whose fatal hook throws or leaves by longjmp.
#include <csetjmp>

#include "check.h"
#include "z_memory.h"

enum memtag_t { TAG_ALL, TAG_SMALL, TAG_MODEL, TAG_SOUND, TAG_LAST = 94, TAG_COUNT };
enum qboolean { qfalse, qtrue };

static const char *const names[TAG_COUNT] = {"ALL", "SMALL", "MODEL", "SOUND"};
static unsigned char bank[64 * 1024];
static text_buffer console;
static std::jmp_buf *escape;
static int recoveries;

static int drop_sounds(int)
{
    recoveries++;
    bool had_any = Z_MemSize(TAG_SOUND) != 0;
    Z_TagFree(TAG_SOUND);
    return had_any;
}

static void fatal(const char *message)
{
    if (escape)
        std::longjmp(*escape, 1);
    throw message;
}

static void print(const char *line)
{
    append(&console, line, strlen(line));
}

const z_engine_t z_engine = {drop_sounds, fatal, print, names, TAG_COUNT, TAG_SMALL};

template <typename Call> static bool is_fatal(Call call, const char *text)
{
    try {
        call();
    } catch (const char *message) {
        return strstr(message, text);
    }
    return false;
}

#define FATAL(call, text) CHECK(is_fatal([&] { call; }, text))

static char *const early = (tagzone_add_region(bank, sizeof bank), CopyString("before main"));

static void constructors_may_allocate()
{
    CHECK(strcmp(early, "before main") == 0 && Z_IsFromZone(early, TAG_SMALL) && Z_Size(early) == 12);
}

static void odd_sizes_do_not_trap()
{
    for (int size = 1; size <= 33; size++) {
        Z_Free(memset(Z_Malloc(size, TAG_MODEL), 0xff, size));
        void *block = Z_Malloc(size, TAG_MODEL, qtrue, 1);
        CHECK(is_filled(block, 0, size) && is_aligned(block, alignof(max_align_t)));
        Z_Validate();
        CHECK(Z_Size(block) == size && Z_Free(block) == size);
    }
    CHECK(is_aligned(Z_Malloc(11, TAG_LAST, qfalse, 128), 128) && Z_MemSize(TAG_LAST) == 11);
}

static void small_constants_are_static()
{
    size_t before = stats().live_blocks;
    void *nothing = Z_Malloc(0, TAG_MODEL, qtrue);
    CHECK(nothing && nothing == S_Malloc(0) && Z_Size(nothing) == 0 && Z_Free(nothing) == 0);
    const char *texts[] = {"", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};
    for (const char *text : texts) {
        char *copy = CopyString(text);
        Z_MorphMallocTag(copy, TAG_MODEL);
        CHECK(Z_Free(copy) == 0 && Z_Size(copy) == int(strlen(text)) + 1);
        CHECK(copy == CopyString(text) && strcmp(copy, text) == 0);
    }
    CHECK(stats().live_blocks == before && Z_Free(nullptr) == 0);
    CHECK(Z_Free(CopyString("10")) == 3 && Z_Free(CopyString("a")) == 2);
}

static void tags_are_lifetimes()
{
    void *rusts, *model = Z_Malloc(100, TAG_MODEL), *sound = Z_Malloc(20, TAG_MODEL);
    OK(tagzone_allocate(8, 0, 0, &rusts));
    Z_Malloc(3, TAG_LAST);
    Z_MorphMallocTag(sound, TAG_SOUND);
    CHECK(Z_MemSize(TAG_MODEL) == 100 && Z_MemSize(TAG_SOUND) == 20 && Z_MemSize(TAG_ALL) == 135);
    CHECK(Z_IsFromZone(sound, TAG_SOUND) && !Z_IsFromZone(sound, TAG_MODEL) && Z_IsFromZone(model));
    CHECK(!Z_IsFromZone(rusts) && !Z_IsFromZone(&rusts) && !Z_IsFromZone(nullptr));
    CHECK(!Z_IsFromZone(static_cast<char *>(model) + 16) && !Z_IsFromZone(reinterpret_cast<void *>(64)));
    Z_Details_f();
    CHECK(strstr(console.text, "100        1  MODEL\n") && strstr(console.text, "135        4  in all\n"));
    Z_TagFree(TAG_MODEL);
    CHECK(!Z_IsFromZone(model) && Z_IsFromZone(sound));
    Z_TagFree(TAG_ALL);
    CHECK(stats().live_blocks == 1 && tagzone_contains(rusts));
    FATAL(Z_Free(rusts), "Z_Free: not-a-block");
    FATAL(Z_MorphMallocTag(rusts, TAG_MODEL), "not-a-block");
}

static void recovery_comes_before_the_fatal_hook()
{
    Z_Malloc(40000, TAG_SOUND);
    CHECK(Z_Malloc(40000, TAG_MODEL) && recoveries == 1);
    Z_Malloc(100, TAG_SOUND);
    FATAL(Z_Malloc(40000, TAG_MODEL), "Z_Malloc: 40000 bytes for MODEL: out of memory");
    CHECK(recoveries == 3);
}

static void the_heap_survives_a_longjmp()
{
    std::jmp_buf here;
    escape = &here;
    if (!setjmp(here)) {
        Z_Malloc(1 << 20, TAG_MODEL);
        CHECK(!"Z_Malloc returned");
    }
    CHECK(Z_Free(S_Malloc(11)) == 11);
}

static void misuse_is_fatal()
{
    char *block = static_cast<char *>(Z_Malloc(43, TAG_MODEL, qtrue));
    FATAL(Z_Malloc(-1, TAG_MODEL), "negative");
    FATAL(Z_Malloc(8, TAG_COUNT), "the tag is out of range");
    FATAL(Z_Malloc(8, TAG_MODEL, qfalse, 48), "not a power of two");
    FATAL(Z_MorphMallocTag(block, -1), "the tag is out of range");
    FATAL(Z_TagFree(TAG_COUNT), "the tag is out of range");
    FATAL(Z_MemSize(-1), "the tag is out of range");
    FATAL(Z_Free(block + 16), "Z_Free: not-a-block");
    FATAL(Z_Size(&block), "Z_Size: not-a-block");
    damage(block, 43);
    FATAL(Z_Validate(), "a block of 43 bytes, owned by MODEL");
    FATAL(Z_Free(block), "a block of 43 bytes, owned by MODEL");
    FATAL(Z_TagFree(TAG_ALL), "Z_TagFree: overrun");
    damage(block, 43);
    Z_Free(block);
    FATAL(Z_Free(block), "Z_Free: double-free");
}

int main()
{
    RUN(constructors_may_allocate);
    RUN(odd_sizes_do_not_trap);
    RUN(small_constants_are_static);
    RUN(tags_are_lifetimes);
    RUN(recovery_comes_before_the_fatal_hook);
    RUN(the_heap_survives_a_longjmp);
    RUN(misuse_is_fatal);
}
