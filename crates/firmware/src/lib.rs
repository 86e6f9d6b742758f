//! What the images in `bin/` share: a UART, a timer interrupt, a lock, tag slots and a way out.
//!
//! Each file in `board/` starts its board, calls `run`, and sends its timer to `timer::interrupt`.
//! `ci/boards.sh` has the settings that build and run an image.

#![no_std]
#![cfg_attr(
    any(target_arch = "sparc", target_arch = "mips"),
    feature(asm_experimental_arch)
)]

#[cfg_attr(target_arch = "sparc", path = "board/leon3.rs")]
#[cfg_attr(target_arch = "arm", path = "board/microbit.rs")]
#[cfg_attr(target_arch = "riscv64", path = "board/riscv.rs")]
#[cfg_attr(target_arch = "mips", path = "board/malta.rs")]
#[cfg_attr(target_arch = "powerpc", path = "board/e500.rs")]
pub mod board;
pub mod context;
pub mod timer;

use core::fmt::{self, Write};

/// Names the image's main function. If that returns, the run has passed.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn image_main() {
            $main()
        }
    };
}

/// Writes a line to the UART.
#[macro_export]
macro_rules! say {
    ($($format:tt)*) => {
        _ = core::fmt::Write::write_fmt(&mut $crate::Uart, format_args!("{}\n", format_args!($($format)*)))
    };
}

/// The board's serial port. Writing waits for it, and never fails.
pub struct Uart;

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(board::put);
        Ok(())
    }
}

fn run() -> ! {
    unsafe extern "Rust" {
        safe fn image_main();
    }
    image_main();
    say!("PASS");
    board::exit(true)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    timer::stop();
    say!("FAIL: {info}");
    board::exit(false)
}
