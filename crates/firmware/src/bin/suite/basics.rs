//! Tests that need no interrupt.

use alloc::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, format, rc::Rc, string::String, vec, vec::Vec};
use core::hint::black_box;
use core::ptr;

use firmware::{context::Shared, say};
use tagzone::{Fault, FaultKind};

use crate::banks::banks;
use crate::{HEAP, MAIN};

pub fn collections() {
    // `collect` would sort, in more stack than the micro:bit has.
    let mut squares = BTreeMap::<u32, String>::new();
    squares.extend((0..24).map(|n| (n, format!("{}", n * n))));
    assert_eq!(black_box(&squares)[&17], "289");
    assert!(HEAP.contains(squares[&23].as_ptr()));
    drop(squares);

    let mut queue = VecDeque::new();
    for n in 0..200u64 {
        // An odd size first, so that only rounding aligns what follows.
        let odd = black_box(vec![1u8; 1 + n as usize % 13]);
        queue.push_back((Rc::new(n << 32 | n), odd));
        if queue.len() > 12 {
            assert_eq!(*queue.pop_front().unwrap().0, (n - 12) * 0x1_0000_0001);
        }
    }

    let mut grown = Vec::new();
    (0..300u16).for_each(|n| black_box(&mut grown).push(n));
    grown.truncate(100);
    grown.shrink_to_fit();
    assert!(black_box(grown).into_iter().eq(0..100));

    for power in 0..=8 {
        let layout = Layout::from_size_align(11, 1 << power).unwrap();
        // SAFETY: the size is not zero, and the block is freed as it was allocated.
        unsafe {
            let block = black_box(alloc_zeroed(layout));
            assert!(!block.is_null() && block.addr().is_multiple_of(layout.align()));
            assert_eq!(block.cast::<[u8; 11]>().replace([0xff; 11]), [0; 11]);
            dealloc(black_box(block), layout);
        }
    }
}

/// Fills every bank to its last byte. The caller checks that all of it comes back.
pub fn exhaustion() {
    struct Link(*mut Link, Layout);

    let mut kept = vec![7u8; 40];
    let (mut newest, mut filled) = (ptr::null_mut(), [0; 4]);
    let failures = HEAP.stats().failed_requests;
    for size in [301, 61, size_of::<Link>()] {
        let layout = Layout::from_size_align(size, align_of::<Link>()).unwrap();
        // SAFETY: the size is not zero.
        while let Some(block) = ptr::NonNull::new(black_box(unsafe { alloc(layout) })) {
            let at = block.addr().get();
            let holds = |bank: &core::ops::Range<_>| bank.start < at && at + size < bank.end;
            filled[banks().iter().position(holds).expect("outside the banks")] += size;
            // SAFETY: the block is large enough for both, and aligned.
            unsafe {
                block.write_bytes(0xee, size);
                block.cast().write(Link(newest, layout));
            }
            newest = block.as_ptr().cast();
        }
    }
    say!("  the banks held {filled:?} bytes");
    assert!((banks().iter().zip(filled)).all(|(bank, bytes)| bytes > bank.len() * 3 / 4));
    assert!(HEAP.largest_free() < size_of::<Link>());
    assert!(kept.try_reserve_exact(100).is_err());
    assert_eq!(kept, [7; 40]);
    assert_eq!(HEAP.stats().failed_requests, failures + 4);
    assert_eq!(HEAP.validate(), Ok(()));

    while !newest.is_null() {
        // SAFETY: each block of the chain holds its own layout.
        unsafe {
            let Link(older, layout) = newest.read();
            dealloc(newest.cast(), layout);
            newest = older;
        }
    }
    black_box(&mut kept).resize(2000, 8);
    assert_eq!(kept[39..41], [7, 8]);
}

/// The idle loop's check finds an overrun, and a free gives it to the handler, which returns.
pub fn overrun() {
    static CAUGHT: Shared<Option<Fault>> = Shared::new(None);
    HEAP.set_fault_handler(|fault| {
        say!("  caught: {fault}");
        CAUGHT.with(|caught| *caught = Some(*fault));
    });

    let block = Box::into_raw(HEAP.with_tag(MAIN, || black_box(Box::new([0u8; 11]))));
    let beyond = black_box(block.addr() + 11) as *mut u8;
    // SAFETY: the byte is in a bank, whose provenance is exposed. A refused free leaves the block.
    unsafe {
        let guard = beyond.read_volatile();
        beyond.write_volatile(!guard);
        let found = (0..100).find_map(|_| HEAP.validate_step(2).err());
        drop(Box::from_raw(block));
        let caught = CAUGHT.with(Option::take);
        assert_eq!(found, caught);
        let fault = caught.expect("the overrun went unseen");
        assert_eq!((fault.kind, fault.size), (FaultKind::Overrun, Some(11)));
        assert_eq!(
            (fault.address, fault.tag_name),
            (block.addr(), Some("MAIN"))
        );

        beyond.write_volatile(guard);
        drop(Box::from_raw(black_box(block)));
    }
    assert_eq!(CAUGHT.with(Option::take), None);
    HEAP.set_fault_handler(|fault| panic!("{fault}"));
}
