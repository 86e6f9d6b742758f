//! QEMU's `leon3_generic`, with the starter's own start-up code and drivers.

#[path = "../../../leon3-starter/src/leon3.rs"]
mod starter;

pub use starter::{exit, interrupt_after, put};
pub use tagzone::lock::DefaultLock as Lock;
use tagzone_cpu as _;

/// The running core.
pub fn core() -> usize {
    0
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    starter::init();
    crate::run()
}

#[unsafe(no_mangle)]
extern "C" fn interrupt(_level: u32) {
    crate::timer::interrupt();
}
