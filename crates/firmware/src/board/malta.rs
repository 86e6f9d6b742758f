//! The MIPS Malta, big-endian.

use core::arch::{asm, global_asm};

pub use tagzone::lock::DefaultLock as Lock;
use tagzone_cpu as _;

const UART: *mut u8 = 0xb800_03f8_usize as _;

global_asm!(
    r#"
    .section .text.vectors, "ax"
    .set noreorder
    .set noat
    .macro each_scratch_register operation
    .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,24,25,31
    \operation $\n, (24 + 4 * \n)($sp)
    .endr
    .endm

    .balign 4096
vectors:
    .skip 0x180
    addiu $sp, $sp, -152
    each_scratch_register sw
    mfhi $8
    sw $8, 16($sp)
    mflo $8
    sw $8, 20($sp)
    mfc0 $4, $13 # Cause
    jal {exception}
     mfc0 $5, $14 # EPC
    lw $8, 16($sp)
    mthi $8
    lw $8, 20($sp)
    mtlo $8
    each_scratch_register lw
    addiu $sp, $sp, 152
    eret

    .global start
start:
    la $sp, stack_top - 16
    la $8, vectors
    mtc0 $8, $15, 1 # EBase
    mtc0 $0, $11 # Compare
    li $8, 0x8001
    mtc0 $8, $12 # Status: vectors in RAM, and the timer's interrupt on
    ehb
    j {main}
     nop
    .set at
    .set reorder
    "#,
    exception = sym exception,
    main = sym main,
);

extern "C" fn main() -> ! {
    crate::run()
}

extern "C" fn exception(cause: u32, address: usize) {
    let code = cause >> 2 & 31;
    assert!(code == 0, "exception {code} at {address:#x}");
    // Only a new deadline acknowledges the timer.
    interrupt_after(u32::MAX);
    crate::timer::interrupt();
}

/// The running core.
pub fn core() -> usize {
    0
}

/// Sends a byte on the UART.
pub fn put(byte: u8) {
    // SAFETY: it is a device register, and QEMU's is always ready.
    unsafe { UART.write_volatile(byte) }
}

/// Asks for one timer interrupt.
pub fn interrupt_after(nanoseconds: u32) {
    // SAFETY: it sets Compare from Count, which runs at 160 MHz.
    unsafe {
        asm!(
            "mfc0 $2, $9",
            "addu $2, $2, $4",
            "mtc0 $2, $11",
            "ehb",
            out("$2") _,
            in("$4") nanoseconds / 6,
        );
    }
}

/// Ends the run.
pub fn exit(success: bool) -> ! {
    // SAFETY: it is semihosting's call to exit.
    unsafe { asm!("sdbbp 1", in("$25") 1, in("$4") u32::from(!success), options(noreturn)) }
}
