//! The BBC micro:bit: an nRF51, whose Cortex-M0 has no compare-and-swap.

use cortex_m as _;
use cortex_m_rt::{ExceptionFrame, entry, exception};
use qemu_exit::QEMUExit;
pub use tagzone::lock::DefaultLock as Lock;

const UART: usize = 0x4000_2000;
const TIMER: usize = 0x4000_8000;
const TIMER_INTERRUPT: i16 = 8;
const ENABLE_INTERRUPTS: usize = 0xe000_e100;

fn write(register: usize, value: u32) {
    // SAFETY: this file passes only the addresses of device registers.
    unsafe { (register as *mut u32).write_volatile(value) }
}

#[entry]
fn main() -> ! {
    write(UART + 0x500, 4); // ENABLE
    write(UART + 0x008, 1); // STARTTX
    write(TIMER + 0x510, 0); // PRESCALER: 16 MHz
    write(TIMER + 0x508, 3); // BITMODE: 32 bits
    write(TIMER + 0x200, 0x101); // SHORTS: clear and stop at a match
    write(TIMER + 0x304, 1 << 16); // INTENSET: at a match
    write(ENABLE_INTERRUPTS, 1 << TIMER_INTERRUPT);
    crate::run()
}

/// The running core.
pub fn core() -> usize {
    0
}

/// Sends a byte on the UART.
pub fn put(byte: u8) {
    const SENT: usize = UART + 0x11c;
    write(SENT, 0);
    write(UART + 0x51c, byte.into());
    // SAFETY: it is a device register.
    while unsafe { (SENT as *const u32).read_volatile() } == 0 {}
}

/// Asks for one timer interrupt.
pub fn interrupt_after(nanoseconds: u32) {
    write(TIMER + 0x00c, 1); // CLEAR
    write(TIMER + 0x540, nanoseconds / 64); // CC[0]
    write(TIMER, 1); // START
}

/// Ends the run.
pub fn exit(success: bool) -> ! {
    qemu_exit::AArch32::new().exit((!success).into())
}

#[exception]
unsafe fn DefaultHandler(number: i16) {
    assert_eq!(number, TIMER_INTERRUPT);
    write(TIMER + 0x140, 0); // EVENTS_COMPARE[0]
    crate::timer::interrupt();
}

#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc())
}
