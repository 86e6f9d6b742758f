//! The board: GRLIB's UART, timer and interrupt controller, at their usual addresses.

core::arch::global_asm!(include_str!("start.s"), options(raw));

const UART_DATA: *mut u32 = 0x8000_0100_usize as _;
const UART_STATUS: *mut u32 = 0x8000_0104_usize as _;
const UART_CONTROL: *mut u32 = 0x8000_0108_usize as _;
const INTERRUPT_MASK: *mut u32 = 0x8000_0240_usize as _;
const TIMER_SCALER: *mut u32 = 0x8000_0304_usize as _;
const TIMER_RELOAD: *mut u32 = 0x8000_0314_usize as _;
const TIMER_CONTROL: *mut u32 = 0x8000_0318_usize as _;

const TIMER_LEVEL: u32 = 6;
/// The clock is 40 MHz, and the scaler divides it by 4.
const NANOSECONDS_A_TICK: u32 = 100;

/// Turns on the UART, and lets the timer interrupt.
pub fn init() {
    // SAFETY: these are the devices' registers.
    unsafe {
        UART_CONTROL.write_volatile(0b11);
        TIMER_CONTROL.write_volatile(0);
        TIMER_SCALER.write_volatile(3);
        INTERRUPT_MASK.write_volatile(1 << TIMER_LEVEL);
    }
}

/// Sends a byte on the UART.
pub fn put(byte: u8) {
    const EMPTY: u32 = 1 << 2;
    // SAFETY: these are the UART's registers.
    unsafe {
        while UART_STATUS.read_volatile() & EMPTY == 0 {}
        UART_DATA.write_volatile(byte.into());
    }
}

/// Asks for one timer interrupt.
pub fn interrupt_after(nanoseconds: u32) {
    const ENABLE_LOAD_INTERRUPT: u32 = 0b1101;
    // SAFETY: these are the timer's registers.
    unsafe {
        TIMER_RELOAD.write_volatile(nanoseconds / NANOSECONDS_A_TICK);
        TIMER_CONTROL.write_volatile(ENABLE_LOAD_INTERRUPT);
    }
}

/// Stops the core, and tells QEMU how the run went.
pub fn exit(success: bool) -> ! {
    unsafe extern "C" {
        safe fn halt(trap: u32) -> !;
    }
    halt((!success).into())
}

#[unsafe(no_mangle)]
extern "C" fn unexpected_trap(kind: u32, address: usize) -> ! {
    panic!("trap {kind:#x} at {address:#x}")
}
