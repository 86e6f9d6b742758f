//! The banks of `memory/banks.ld`, and the gaps around them.

use core::ops::Range;

use crate::HEAP;

const PAINT: u8 = 0xa5;

macro_rules! between {
    ($start:ident, $end:ident) => {{
        unsafe extern "C" {
            static mut $start: u8;
            static mut $end: u8;
        }
        (&raw mut $start).expose_provenance()..(&raw mut $end).addr()
    }};
}

pub fn banks() -> [Range<usize>; 4] {
    [
        between!(bank0_start, bank0_end),
        between!(bank1_start, bank1_end),
        between!(bank2_start, bank2_end),
        between!(bank3_start, bank3_end),
    ]
}

fn gaps() -> impl Iterator<Item = *mut u8> {
    let is_gap = |address: &usize| !banks().iter().any(|bank| bank.contains(address));
    let gaps = between!(banks_start, banks_end).filter(is_gap);
    gaps.map(|address| address as *mut u8)
}

/// Paints the gaps, and gives the heap the banks out of order.
pub fn hand_over() {
    // SAFETY: the linker script puts nothing else there.
    gaps().for_each(|byte| unsafe { byte.write_volatile(PAINT) });
    for index in [1, 3, 2, 0] {
        let bank = &banks()[index];
        // SAFETY: as above.
        unsafe { HEAP.add_region(bank.start as *mut u8, bank.len()) }.unwrap();
    }
}

pub fn check_gaps() {
    // SAFETY: as in `hand_over`.
    let check = |byte: &*mut u8| assert_eq!(unsafe { byte.read_volatile() }, PAINT, "at {byte:?}");
    assert!(gaps().inspect(check).count() > 100);
}
