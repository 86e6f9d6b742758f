/* OpenJK's zone interface on tagzone, for C or C++: see docs/c.md. It needs no call to set it up.
 * Every failure goes to z_engine.fatal. For one thread. */
#ifndef TAGZONE_OPENJK_Z_MEMORY_H
#define TAGZONE_OPENJK_Z_MEMORY_H

#ifdef __cplusplus
#define Z_DEFAULT(value) = value
extern "C" {
#else
#define Z_DEFAULT(value)
#endif

/* The hooks may longjmp, or throw if z_memory.c is built as C++ or with -fexceptions. */
typedef struct {
    /* Frees something towards a request of `size` bytes, and says whether it did. May be null. */
    int (*recover)(int size);
    /* Does not return. */
    void (*fatal)(const char *message);
    /* Prints a line of the report, with its newline. */
    void (*print)(const char *line);
    /* A name for each tag. There may be 95, and tag 0 stands for all of them. */
    const char *const *tag_names;
    int tag_count;
    /* The tag of S_Malloc and CopyString. */
    int small_tag;
} z_engine_t;

/* The engine defines this. */
extern const z_engine_t z_engine;

/* The block is aligned for max_align_t, or to `align` if that is more. Size 0 gives a static block.
 * When memory runs out it calls `recover` for as long as that frees something, and then `fatal`. */
void *Z_Malloc(int size, int tag, int zero Z_DEFAULT(0), int align Z_DEFAULT(4));
void *S_Malloc(int size);

/* The empty string and single digits give static blocks, which must not be written to. */
char *CopyString(const char *text);

/* Each takes constant time. Z_Free returns the bytes freed: 0 for null or a static block. */
int Z_Free(void *block);
void Z_MorphMallocTag(void *block, int tag);
int Z_Size(const void *block);

/* Each walks the heap. Tag 0 means all of this layer's blocks, and never anyone else's. */
void Z_TagFree(int tag);
int Z_MemSize(int tag);
int Z_IsFromZone(const void *pointer, int tag Z_DEFAULT(0));

/* Checks every block's guards. */
void Z_Validate(void);

/* Prints the bytes and blocks of each tag that has any, and their totals. */
void Z_Details_f(void);

#ifdef __cplusplus
}
#endif

#endif
