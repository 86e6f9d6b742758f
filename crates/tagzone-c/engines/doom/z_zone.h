/* Doom's zone interface on tagzone. Replaces the engine's z_zone.h and z_zone.c: see docs/c.md.
 * Every failure goes to I_Error. For one thread. */
#ifndef TAGZONE_DOOM_Z_ZONE_H
#define TAGZONE_DOOM_Z_ZONE_H

#include <stdio.h>

/* Tags from this one up need an owner, and are purged when room is needed: 7 or 100, by port. */
#ifndef Z_PURGELEVEL
#define Z_PURGELEVEL 7
#endif

/* A port may add its own: any 95 values from 0 to 255 can be in use. */
enum {
    PU_STATIC = 1,
    PU_SOUND = 2,
    PU_MUSIC = 3,
#if Z_PURGELEVEL == 7
    PU_FREE = 4,
    PU_LEVEL = 5,
    PU_LEVSPEC = 6,
#elif Z_PURGELEVEL == 100
    PU_DAVE = 4,
    PU_LEVEL = 50,
    PU_LEVSPEC = 51,
#else
#error "Z_PURGELEVEL must be 7 or 100"
#endif
    PU_PURGELEVEL = Z_PURGELEVEL,
    PU_CACHE,
    PU_NUM_TAGS
};

#ifdef __cplusplus
extern "C" {
#endif

/* Gives the heap the memory of I_ZoneBase. If that has size 0, the heap stays as it is. */
void Z_Init(void);

/* `owner` is null, or the address of a pointer that gets the block now and null when it goes. */
void *Z_Malloc(int size, int tag, void *owner);

/* The payload stays as it was until the next allocation. */
void Z_Free(void *block);

/* Walks the heap, at most once for each of these tags that has been used. */
void Z_FreeTags(int low, int high);

/* Both take constant time. The least recently retagged block is purged first. */
void Z_ChangeTag2(void *block, int tag, const char *file, int line);
void Z_ChangeUser(void *block, void **owner);
#define Z_ChangeTag(block, tag) Z_ChangeTag2((block), (tag), __FILE__, __LINE__)

/* Checks every block's guards. */
void Z_CheckHeap(void);

/* The free bytes, plus the sizes of the purgeable blocks, up to INT_MAX. Walks the heap. */
int Z_FreeMemory(void);

/* The size that I_ZoneBase gave. */
unsigned int Z_ZoneSize(void);

/* List the engine's blocks: those with these tags on stdout, or all of them in a file. */
void Z_DumpHeap(int low, int high);
void Z_FileDumpHeap(FILE *file);

#ifdef __cplusplus
}
#endif

#endif
