/* What a bare-metal program defines for tagzone. On Linux the library needs none of it. */
#ifndef TAGZONE_PORT_H
#define TAGZONE_PORT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These three serve the `standalone` build. Mixed firmware uses Rust's critical section and panic
 * handler instead. */

/* Keeps out every other interrupt, task and core that uses the heap, and orders memory as a mutex
 * does. The result goes to the unlock: the old interrupt mask, say. Calls do not nest. */
uintptr_t tagzone_port_lock(void);
void tagzone_port_unlock(uintptr_t state);

/* Stops the program after a fault. It must not return or longjmp. */
void tagzone_port_halt(const char *report);

/* Serves the `malloc` build: `errno = code`, which is 12 for ENOMEM or 22 for EINVAL. */
void tagzone_port_set_errno(int code);

#ifdef __cplusplus
}
#endif

#endif
