//! A timer interrupt for each core. Its period varies, so that it lands on every instruction.

use crate::board;
use crate::context::{IN_INTERRUPT, PerCore};

static HANDLER: PerCore<Option<fn()>> = PerCore::new(None);
static TICKS: PerCore<u32> = PerCore::new(0);

/// Runs `work` while this core's timer interrupts it and calls `handler`.
pub fn during<R>(handler: fn(), work: impl FnOnce() -> R) -> R {
    TICKS.set(0);
    HANDLER.set(Some(handler));
    arm();
    let result = work();
    stop();
    result
}

/// How often the handler has run since [`during`] began.
pub fn ticks() -> u32 {
    TICKS.get()
}

pub(crate) fn stop() {
    HANDLER.set(None);
}

/// From 4 to 37 µs: 250 to 2,300 instructions, with `-icount shift=4`.
fn arm() {
    board::interrupt_after(4_000 + (ticks().wrapping_mul(0x9e37_79b9) >> 17));
}

/// The board calls this once it has acknowledged the interrupt.
pub(crate) extern "C" fn interrupt() {
    if let Some(handler) = HANDLER.get() {
        IN_INTERRUPT.set(true);
        handler();
        IN_INTERRUPT.set(false);
        TICKS.set(ticks() + 1);
        arm();
    }
}
