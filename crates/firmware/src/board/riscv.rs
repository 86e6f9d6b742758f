//! QEMU's RISC-V `virt`, with two harts.

use qemu_exit::QEMUExit;
use riscv::register::{mcause, mepc, mhartid, mie, mstatus};

use crate::context::Shared;

const UART: *mut u8 = 0x1000_0000 as _;
const WAKE_SECOND: *mut u32 = 0x200_0004 as _;
const DEADLINES: *mut u64 = 0x200_4000 as _;
const TIME: *const u64 = 0x200_bff8 as _;

/// The lock for several cores whose interrupts allocate.
pub type Lock = tagzone::lock::Masked<spin::mutex::SpinMutex<()>, Interrupts>;

/// This hart's interrupt mask.
pub struct Interrupts;

// SAFETY: it is used only in `Masked`, which asks no more than that this hart's interrupts wait.
unsafe impl critical_section::Impl for Interrupts {
    unsafe fn acquire() -> bool {
        let enabled = mstatus::read().mie();
        riscv::interrupt::disable();
        enabled
    }

    unsafe fn release(enabled: bool) {
        if enabled {
            // SAFETY: they were on before the matching `acquire`.
            unsafe { riscv::interrupt::enable() }
        }
    }
}

// The second hart sleeps here until its software interrupt is pending, by when memory is set up.
core::arch::global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook: beqz a0, 2f",
    "csrsi mie, 8",
    "1: wfi",
    "csrr t0, mip",
    "andi t0, t0, 8",
    "beqz t0, 1b",
    "csrci mie, 8",
    "2: seqz a0, a0",
    "ret",
);

static SECOND_JOB: Shared<Option<fn()>> = Shared::new(None);

#[riscv_rt::entry]
fn main() -> ! {
    set_deadline(u64::MAX);
    // SAFETY: no lock is held yet.
    unsafe {
        mie::set_mtimer();
        riscv::interrupt::enable();
    }
    if core() == 0 {
        crate::run()
    }
    SECOND_JOB.with(|job| *job).expect("it was woken for a job")();
    SECOND_JOB.with(|job| *job = None);
    loop {
        riscv::asm::wfi();
    }
}

/// Runs `job` on both harts at once, and waits for both. It can be called once.
pub fn on_both_cores(job: fn()) {
    SECOND_JOB.with(|second| *second = Some(job));
    // SAFETY: it is a device register.
    unsafe { WAKE_SECOND.write_volatile(1) };
    job();
    while SECOND_JOB.with(|second| second.is_some()) {}
}

/// The running core.
pub fn core() -> usize {
    mhartid::read()
}

/// Sends a byte on the UART.
pub fn put(byte: u8) {
    // SAFETY: it is a device register, and QEMU's is always ready.
    unsafe { UART.write_volatile(byte) }
}

/// Asks for one timer interrupt.
pub fn interrupt_after(nanoseconds: u32) {
    // SAFETY: it is a device register.
    set_deadline(unsafe { TIME.read_volatile() } + u64::from(nanoseconds / 100));
}

fn set_deadline(time: u64) {
    // SAFETY: each hart has such a register.
    unsafe { DEADLINES.add(core()).write_volatile(time) }
}

/// Ends the run.
pub fn exit(success: bool) -> ! {
    // SAFETY: that is the address of the board's test device.
    let device = unsafe { qemu_exit::RISCV64::new(0x10_0000) };
    device.exit((!success).into())
}

#[unsafe(export_name = "MachineTimer")]
extern "C" fn timer() {
    set_deadline(u64::MAX);
    crate::timer::interrupt();
}

#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception() -> ! {
    panic!("trap {} at {:#x}", mcause::read().code(), mepc::read())
}
