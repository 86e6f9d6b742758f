/* Shared by the engines' C files: carries a fault out of tagzone, to where longjmp is safe. */
#ifndef TAGZONE_Z_CALL_H
#define TAGZONE_Z_CALL_H

#include "tagzone.h"

#define Z_ENGINE_TAGS (TAGZONE_LAST_ENGINE_TAG - TAGZONE_FIRST_ENGINE_TAG + 1)

static volatile bool z_calling;
static tagzone_fault z_fault;

/* A fault in anyone else's call still stops the program. */
static bool z_keep_fault(const tagzone_fault *fault)
{
    if (z_calling)
        z_fault = *fault;
    return z_calling;
}

static inline tagzone_status z_end_call(tagzone_status status)
{
    z_calling = false;
    return status;
}

/* Makes a call whose fault, if any, is kept for z_explain. */
#define Z_CALL(call) (z_calling = true, z_end_call(call))

/* The report of the fault that was just kept, or else what the status means. */
static const char *z_explain(tagzone_status status)
{
    bool kept = z_fault.status == status;
    z_fault.status = TAGZONE_OK;
    return kept ? z_fault.report : tagzone_status_text(status);
}

static inline bool z_is_engine_tag(tagzone_tag tag)
{
    return tag >= TAGZONE_FIRST_ENGINE_TAG && tag <= TAGZONE_LAST_ENGINE_TAG;
}

#endif
