//! What firmware needs from a SPARC V8, MIPS32 or 32-bit PowerPC core in order to use tagzone.
//!
//! | Item | What it is |
//! |---|---|
//! | `Interrupts` | This core's interrupt mask: the `I` of `tagzone::lock::Masked`. |
//! | the feature `critical-section-single-core` | Makes that mask the program's critical section. |
//! | `backtrace` | On SPARC, the return addresses of the calls under way. |
//!
//! All of it runs in supervisor mode only. SPARC and MIPS need a nightly compiler, for their inline
//! assembly. On any other architecture the crate is empty.

#![no_std]
#![cfg_attr(
    any(target_arch = "sparc", target_arch = "mips"),
    feature(asm_experimental_arch)
)]

#[cfg(target_arch = "sparc")]
mod backtrace;
#[cfg(any(target_arch = "sparc", target_arch = "mips", target_arch = "powerpc"))]
mod interrupts;

#[cfg(target_arch = "sparc")]
pub use backtrace::backtrace;
#[cfg(any(target_arch = "sparc", target_arch = "mips", target_arch = "powerpc"))]
pub use interrupts::Interrupts;
