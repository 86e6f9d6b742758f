//! `tagzone_cpu::backtrace`, at depths on both sides of the number of register windows.

use core::hint::black_box;

use firmware::{say, timer};
use tagzone_cpu::backtrace;

const ROOM: usize = 48;

/// The addresses at the bottom of `depth` more calls, and how many there are.
#[inline(never)]
fn descend(depth: usize, addresses: &mut [usize]) -> usize {
    // `black_box` keeps these from being tail calls.
    black_box(match depth {
        0 => backtrace(addresses),
        _ => descend(depth - 1, addresses),
    })
}

/// Decodes the `call` instruction at `address`.
fn callee(address: usize) -> usize {
    // SAFETY: code is readable.
    let instruction = unsafe { (address as *const usize).read_volatile() };
    assert_eq!(instruction >> 30, 1, "{address:#x} is not a call");
    address.wrapping_add(instruction << 2)
}

/// Returns how many frames lie outside `descend`.
#[inline(never)]
fn check(depth: usize) -> usize {
    unsafe extern "C" {
        fn main() -> !;
    }
    let mut addresses = [0; ROOM];
    let count = descend(black_box(depth), black_box(&mut addresses));
    assert!((depth + 3..ROOM).contains(&count), "{count} frames");
    assert_eq!(callee(addresses[0]), (backtrace as *const ()).addr());
    for &address in &addresses[1..depth + 2] {
        assert_eq!(callee(address), (descend as *const ()).addr());
    }
    // The outermost is start-up's call through a register, which is before `main` in memory.
    assert!((0x4000_0000..(main as *const ()).addr()).contains(&addresses[count - 1]));
    assert_eq!(addresses[count], 0);
    count - depth
}

pub fn through_windows_and_interrupts() {
    assert_eq!((descend(9, &mut []), descend(9, &mut [0; 3])), (0, 3));
    timer::during(
        || _ = check(timer::ticks() as usize % 10),
        || {
            let outer = check(0);
            while timer::ticks() < 3000 {
                (0..20).for_each(|depth| assert_eq!(check(depth), outer));
            }
        },
    );
    say!(
        "  right in the main loop, and in {} interrupts",
        timer::ticks()
    );
}
