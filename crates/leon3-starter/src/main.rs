//! LEON3 firmware to start from: a timer interrupt queues messages, and the main loop prints them.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

extern crate alloc;

mod leon3;

use alloc::{collections::VecDeque, format, string::String};
use core::cell::RefCell;
use core::fmt::{self, Write};

use critical_section::Mutex;
// Linking it supplies the critical section.
use tagzone_cpu as _;

#[global_allocator]
static HEAP: tagzone::StaticHeap<{ 64 * 1024 }> = tagzone::StaticHeap::new();

static INBOX: Mutex<RefCell<VecDeque<String>>> = Mutex::new(RefCell::new(VecDeque::new()));

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    leon3::init();
    for _ in 0..3 {
        leon3::interrupt_after(1_000_000);
        let message = loop {
            match critical_section::with(|cs| INBOX.borrow_ref_mut(cs).pop_front()) {
                Some(message) => break message,
                // Idle time goes into checking the heap.
                None => _ = HEAP.validate_step(4).expect("the heap is damaged"),
            }
        };
        _ = writeln!(Uart, "{message}");
    }
    _ = writeln!(Uart, "{}", HEAP.table());
    leon3::exit(true)
}

#[unsafe(no_mangle)]
extern "C" fn interrupt(level: u32) {
    let message = format!("hello from interrupt {level}");
    critical_section::with(|cs| INBOX.borrow_ref_mut(cs).push_back(message));
}

/// An overrun or a double free ends here too, with tagzone's report as the message.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Uart, "{info}");
    leon3::exit(false)
}

struct Uart;

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(leon3::put);
        Ok(())
    }
}
