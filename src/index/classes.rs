//! Size classes: exact below 64 bytes, four to a doubling up to 4 KiB, then two to a doubling.

use crate::format::GRAIN;

/// The last class takes everything larger. On 32 bits it starts at 3 MiB, to keep `Zone` small.
pub(super) const CLASSES: usize = if usize::BITS == 32 { 50 } else { 64 };

/// SPARC and the small ARM and RISC-V cores cannot count bits, and SPARC V7 cannot multiply,
/// which the compiler's stand-in needs.
const COUNTS_BITS: bool = !cfg!(any(
    target_arch = "sparc",
    target_arch = "sparc64",
    all(target_arch = "arm", not(target_has_atomic = "32")),
    all(
        any(target_arch = "riscv32", target_arch = "riscv64"),
        not(target_feature = "zbb")
    ),
));

/// The class of a free block. `extent` is at least 16.
#[cfg_attr(not(small_code), inline(always))]
pub(super) fn class_of(extent: usize) -> usize {
    if extent < 64 {
        return extent / GRAIN - 2;
    }
    let log = highest_bit(extent);
    let quarters = 4 * log + (extent >> (log - 2) & 3);
    if log < 12 {
        quarters - 18
    } else {
        (quarters / 2 + 6).min(CLASSES - 1)
    }
}

#[inline(always)]
pub(super) fn highest_bit(bits: usize) -> usize {
    if COUNTS_BITS {
        ((usize::BITS - 1) ^ bits.leading_zeros()) as usize
    } else {
        highest_bit_by_table(bits)
    }
}

/// `bits` is not zero.
#[inline(always)]
pub(super) fn lowest_bit(bits: usize) -> usize {
    if COUNTS_BITS || usize::BITS > 32 {
        return bits.trailing_zeros() as usize;
    }
    highest_bit_by_table(bits & bits.wrapping_neg())
}

#[inline]
fn highest_bit_by_table(mut bits: usize) -> usize {
    /// The answer for each nibble, two bits apiece.
    const TABLE: u32 = 0xFFFF_AA50;
    let mut log = 0;
    let mut narrow = |step: u32| {
        if bits >> step != 0 {
            bits >>= step;
            log += step;
        }
    };
    if usize::BITS > 32 {
        narrow(usize::BITS / 2);
    }
    narrow(16);
    narrow(8);
    narrow(4);
    (log + (TABLE.wrapping_shr(2 * bits as u32) & 3)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_agrees_with_the_instruction() {
        for bits in (0..usize::BITS).flat_map(|shift| (1..32usize).map(move |low| low << shift)) {
            if bits != 0 {
                assert_eq!(highest_bit_by_table(bits), bits.ilog2() as usize);
                assert_eq!(lowest_bit(bits), bits.trailing_zeros() as usize);
            }
        }
    }

    #[test]
    fn classes_rise_one_at_a_time_to_the_last() {
        let (mut extent, mut class) = (16usize, 0);
        assert_eq!(class_of(extent), 0);
        while let Some(next) = extent.checked_add((extent / 32).next_multiple_of(8).max(8)) {
            assert!((class..=class + 1).contains(&class_of(next)), "{next}");
            (extent, class) = (next, class_of(next));
        }
        assert_eq!(class, CLASSES - 1);
    }
}
