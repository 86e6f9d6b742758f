//! A workload on the global allocator, the table by tag, and an overrun caught.

use std::collections::{BTreeMap, VecDeque};

use tagzone::{FaultKind, StaticHeap};

#[global_allocator]
static HEAP: StaticHeap<{ 1024 * 1024 }> = StaticHeap::new();

tagzone::tags!(fn tag_names; PACKETS, ROUTES, LOG);

fn main() {
    HEAP.set_tag_names(tag_names);

    // A router: it queues packets, counts them by address, and logs now and then.
    let (mut queue, mut routes, mut log) = (VecDeque::new(), BTreeMap::new(), Vec::new());
    for number in 0..20_000usize {
        HEAP.with_tag(PACKETS, || {
            queue.push_back(vec![0u8; 40 + number * 7 % 1400])
        });
        if queue.len() > 64 {
            queue.pop_front();
        }
        HEAP.with_tag(ROUTES, || {
            let address = format!("10.0.{}.{}", number % 3, number % 250);
            *routes.entry(address).or_insert(0u32) += 1;
        });
        if number % 500 == 0 {
            HEAP.with_tag(LOG, || log.push(format!("{number} packets routed")));
        }
    }
    println!("Who owns the heap:\n{}\n", HEAP.table());
    HEAP.validate().expect("the heap is sound");

    // The classic mistake: no room for the terminating zero.
    let mut name = HEAP.with_tag(ROUTES, || b"hello world".to_vec());
    let past_the_end =
        std::ptr::with_exposed_provenance_mut::<u8>(name.as_mut_ptr().addr() + name.len());
    // SAFETY: the byte is the heap's own canary, and is put back below.
    let canary = unsafe { past_the_end.replace(0) };

    let fault = HEAP.validate().expect_err("the overrun is caught");
    println!("One byte past an 11-byte block:\n{fault}");
    assert_eq!(
        (fault.kind, fault.size, fault.tag_name),
        (FaultKind::Overrun, Some(11), Some("ROUTES"))
    );

    // SAFETY: as above. Left damaged, the block would stop the program when it is freed.
    unsafe { past_the_end.write(canary) };
}
