//! The interrupt mask. No `asm!` here is `nomem`, so that each is also a barrier to the compiler.

use core::arch::asm;

/// Masks this core's interrupts, in a few instructions. Sections nest, and a release restores the
/// mask alone, so other changes to the status register last. It excludes no other core.
///
/// | Core | What it sets | Not masked, so their handlers must not allocate |
/// |---|---|---|
/// | SPARC V8 | `PSR.PIL` to 15 | level 15 |
/// | MIPS32 release 2 | `Status.IE` to 0 | NMI |
/// | PowerPC | `MSR[EE]` to 0 | critical, debug and machine-check interrupts |
///
/// SPARC and PowerPC read the register and then write it. An interrupt can come in between, so its
/// handler must leave the register as it found it. A kernel that does not (one that switches the
/// FPU lazily, say) should supply the critical section itself.
#[derive(Debug)]
pub struct Interrupts;

#[cfg(feature = "critical-section-single-core")]
critical_section::set_impl!(Interrupts);

#[cfg(target_arch = "sparc")]
const LEVEL: u32 = 0xf00;

/// Sets `PSR.PIL`, and returns what it was.
///
/// # Safety
/// `level` has no other bits, and lowering the level ends no section but the caller's.
#[cfg(target_arch = "sparc")]
#[inline(always)]
unsafe fn swap_level(level: u32) -> u32 {
    let status: u32;
    // SAFETY: only the level changes. The read and the write share one block, since the register
    // also holds the window pointer, which a call between them would move.
    unsafe {
        asm!(
            "rd %psr, {status}",
            "andn {status}, {LEVEL}, {others}",
            // `wr` stores the exclusive or of its operands, up to three instructions late.
            "wr {others}, {level}, %psr",
            "nop",
            "nop",
            "nop",
            status = out(reg) status,
            others = out(reg) _,
            level = in(reg) level,
            LEVEL = const LEVEL,
            options(nostack, preserves_flags),
        );
    }
    status & LEVEL
}

// SAFETY: no maskable interrupt is taken from the end of `acquire` until the outermost `release`.
#[cfg(target_arch = "sparc")]
unsafe impl critical_section::Impl for Interrupts {
    #[inline(always)]
    unsafe fn acquire() -> u32 {
        // SAFETY: this is the highest level.
        unsafe { swap_level(LEVEL) }
    }

    #[inline(always)]
    unsafe fn release(level: u32) {
        // SAFETY: `level` is from the matching `acquire`.
        unsafe { swap_level(level) };
    }
}

// SAFETY: no maskable interrupt is taken from the end of `acquire` until the outermost `release`.
#[cfg(target_arch = "mips")]
unsafe impl critical_section::Impl for Interrupts {
    #[inline(always)]
    unsafe fn acquire() -> u32 {
        let status: u32;
        // The register is named, or the compiler might choose the assembler's own.
        // SAFETY: it only masks. Without the hazard barrier, an interrupt could still follow.
        unsafe { asm!("di $2", "ehb", out("$2") status, options(nostack)) };
        status & 1
    }

    #[inline(always)]
    unsafe fn release(enabled: u32) {
        if enabled != 0 {
            // SAFETY: interrupts were on before the matching `acquire`.
            unsafe { asm!("ei", "ehb", options(nostack)) };
        }
    }
}

/// Sets `MSR[EE]`, and returns what it was. `wrteei` would be shorter, but classic cores lack it.
///
/// # Safety
/// `enable` has no other bits, and setting it ends no section but the caller's.
#[cfg(target_arch = "powerpc")]
#[inline(always)]
unsafe fn swap_enable(enable: u32) -> u32 {
    const ENABLE: u32 = 0x8000;
    let state: u32;
    // SAFETY: only that bit changes, and it needs no `isync` to take effect.
    unsafe {
        asm!("mfmsr {}", out(reg) state, options(nostack, preserves_flags));
        asm!("mtmsr {}", in(reg) state & !ENABLE | enable, options(nostack, preserves_flags));
    }
    state & ENABLE
}

// SAFETY: no maskable interrupt is taken from the end of `acquire` until the outermost `release`.
#[cfg(target_arch = "powerpc")]
unsafe impl critical_section::Impl for Interrupts {
    #[inline(always)]
    unsafe fn acquire() -> u32 {
        // SAFETY: it only masks.
        unsafe { swap_enable(0) }
    }

    #[inline(always)]
    unsafe fn release(enable: u32) {
        // SAFETY: `enable` is from the matching `acquire`.
        unsafe { swap_enable(enable) };
    }
}
