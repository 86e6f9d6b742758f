//! QEMU's `ppce500`.

use core::arch::{asm, global_asm};

/// The target claims to be Linux, whose default is a bare spin lock.
pub use tagzone::lock::CriticalSection as Lock;
use tagzone_cpu as _;

const DEVICES: usize = 0xe000_0000;
const UART: *mut u8 = (DEVICES + 0x4500) as _;
const GPIO_DIRECTION: *mut u32 = (DEVICES + 0xf_f000) as _;
const GPIO_DATA: *mut u32 = (DEVICES + 0xf_f008) as _;

global_asm!(
    r#"
    .section .text.vectors, "ax"
    .macro load register, value
    lis \register, (\value)@h
    ori \register, \register, (\value)@l
    .endm
    .macro set_special number, value
    load 3, \value
    mtspr \number, 3
    .endm
    .macro each_scratch_register operation
    .irp n, 0,3,4,5,6,7,8,9,10,11,12
    \operation \n, (24 + 4 * \n)(1)
    .endr
    .endm

    .balign 65536
vectors: # Every exception but the decrementer has offset 0.
    mfspr 3, 26 # SRR0
    b {exception}

    .balign 16
    stwu 1, -80(1)
    each_scratch_register stw
    mflr 3
    mfctr 4
    mfcr 5
    mfxer 6
    .irp n, 3,4,5,6
    stw \n, (4 * \n - 4)(1)
    .endr
    set_special 336, 0x08000000 # TSR: acknowledge
    bl {interrupt}
    .irp n, 3,4,5,6
    lwz \n, (4 * \n - 4)(1)
    .endr
    mtlr 3
    mtctr 4
    mtcr 5
    mtxer 6
    each_scratch_register lwz
    addi 1, 1, 80
    rfi

    .global start
start:
    load 1, stack_top - 16
    # MAS0 to MAS3 and MAS7: TLB1's entry 1 maps 1 MiB of device registers, uncached.
    set_special 624, 0x10010000
    set_special 625, 0xc0000500
    set_special 626, {DEVICES} + 0xa
    set_special 627, {DEVICES} + 0x5
    set_special 944, 0xf
    isync
    tlbwe
    isync
    set_special 63, vectors # IVPR
    set_special 410, 16 # IVOR10: the decrementer
    set_special 22, 0 # DEC
    set_special 336, 0x08000000 # TSR
    set_special 340, 0x04000000 # TCR: the decrementer interrupts
    wrteei 1
    b {main}
    "#,
    DEVICES = const DEVICES,
    exception = sym exception,
    interrupt = sym crate::timer::interrupt,
    main = sym main,
);

extern "C" fn main() -> ! {
    crate::run()
}

extern "C" fn exception(address: usize) -> ! {
    panic!("exception at {address:#x}")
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
    // SAFETY: it sets the decrementer, which runs at 400 MHz.
    unsafe { asm!("mtspr 22, {}", in(reg) nanoseconds / 5 * 2) }
}

/// Ends the run by turning the power off. That has no status, so the host reads the UART.
pub fn exit(_success: bool) -> ! {
    loop {
        // SAFETY: they are device registers.
        unsafe {
            GPIO_DIRECTION.write_volatile(1 << 31);
            GPIO_DATA.write_volatile(1 << 31);
        }
    }
}
