/* What the test programs share. Each test runs in a child process, on a heap of its own. */
#ifndef CHECK_H
#define CHECK_H

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tagzone.h"

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), _exit(1)))
#define OK(call) CHECK((call) == TAGZONE_OK)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline bool is_aligned(const void *pointer, size_t align)
{
    return pointer && (uintptr_t)pointer % align == 0;
}

static inline bool is_filled(const void *block, int byte, size_t size)
{
    for (size_t index = 0; index < size; index++)
        if (((const unsigned char *)block)[index] != byte)
            return false;
    return true;
}

static inline tagzone_stats stats(void)
{
    tagzone_stats now;
    tagzone_get_stats(&now);
    return now;
}

static inline void damage(void *block, ptrdiff_t offset)
{
    ((volatile unsigned char *)block)[offset] ^= 0x55;
}

typedef struct {
    char text[4096];
} text_buffer;

static inline void append(void *buffer, const char *text, size_t length)
{
    char *all = ((text_buffer *)buffer)->text;
    size_t used = strlen(all);
    CHECK(used + length < sizeof(text_buffer));
    memcpy(all + used, text, length);
    all[used + length] = 0;
}

/* With a `report`, the test must abort and print that. Without one, it must leave a valid heap. */
static inline void run(const char *name, void (*test)(void), const char *report)
{
    text_buffer errors = {""};
    char piece[256];
    int ends[2], status;
    ssize_t length;
    fflush(stdout);
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(120);
        dup2(ends[1], STDERR_FILENO);
        test();
        if (!report)
            OK(tagzone_validate(NULL));
        _exit(0);
    }
    close(ends[1]);
    while ((length = read(ends[0], piece, sizeof piece)) > 0)
        append(&errors, piece, (size_t)length);
    close(ends[0]);
    CHECK(waitpid(child, &status, 0) == child);
    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (report ? !aborted || !strstr(errors.text, report) : status != 0) {
        fprintf(stderr, "FAILED %s, with wait status %#x\n%s", name, status, errors.text);
        exit(1);
    }
    printf("ok %s\n", name);
}

#define RUN(test) run(#test, test, NULL)
#define STOPS(test, report) run(#test, test, report)

#endif
