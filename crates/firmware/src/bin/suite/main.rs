//! The tests that every board runs, on a global allocator whose memory comes from a linker script.

#![no_std]
#![no_main]

extern crate alloc;

#[cfg(target_arch = "sparc")]
mod backtrace;
mod banks;
mod basics;
mod handles;
mod interrupts;
mod parent;

use firmware::{context::Slots, say};
use tagzone::LockedZone;

core::cfg_select! {
    feature = "masked" => {
        type Lock = tagzone::lock::Masked<spin::mutex::SpinMutex<()>, tagzone_cpu::Interrupts>;
    }
    feature = "without-lock" => {
        struct Lock;

        // SAFETY: none. It shows that the tests notice.
        unsafe impl tagzone::lock::Lock for Lock {
            const FREE: Self = Self;

            fn with<R>(&self, work: impl FnOnce() -> R) -> R {
                work()
            }
        }
    }
    _ => {
        use firmware::board::Lock;
    }
}

type Zone = LockedZone<Lock, Slots>;

#[global_allocator]
static HEAP: Zone = Zone::empty();

tagzone::tags! {
    fn tag_names;
    MAIN,
    TIMER,
    SECOND_MAIN,
    SECOND_TIMER,
}

const TESTS: &[(&str, fn())] = &[
    ("collections", basics::collections),
    ("exhaustion", basics::exhaustion),
    ("overrun", basics::overrun),
    ("interrupts", interrupts::allocating),
    ("interrupts, deferral off", interrupts::without_deferral),
    ("mask", interrupts::mask),
    #[cfg(target_arch = "riscv64")]
    ("two cores", interrupts::two_cores),
    ("handles", handles::pinning_while_compacting),
    #[cfg(target_arch = "sparc")]
    ("backtrace", backtrace::through_windows_and_interrupts),
];

firmware::entry!(main);

fn main() {
    HEAP.set_tag_names(tag_names);
    banks::hand_over();
    let largest = HEAP.largest_free();
    for (name, test) in TESTS {
        say!("{name}");
        test();
        assert_eq!(HEAP.validate(), Ok(()));
        assert_eq!((HEAP.stats().used, HEAP.largest_free()), (0, largest));
        banks::check_gaps();
    }
    // It is last because a parent keeps its memory for good.
    say!("parent");
    parent::sharing();
    banks::check_gaps();
}
