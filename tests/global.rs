//! Real programs on the global allocator: this test binary itself.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each test says what it does to the heap"
)]

mod common;

use std::alloc::GlobalAlloc;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::sync::{Barrier, mpsc};

use allocator_api2::alloc::Allocator;
use common::{bytes, effort, layout, tag};
use tagzone::{Error, StaticHeap, Tag, Usage};

#[global_allocator]
static HEAP: StaticHeap<{ 64 << 20 }> = StaticHeap::new();

#[test]
fn collections_work() {
    let words: Vec<String> = (0..3000)
        .map(|number| format!("{:x}", number * 7919 % 1000))
        .collect();
    let (mut hashed, mut sorted) = (HashMap::new(), BTreeMap::new());
    for word in &words {
        hashed
            .entry(word.clone())
            .or_insert_with(VecDeque::new)
            .push_front(Box::new(word.len() as f64));
        *sorted.entry(word.as_str()).or_insert(0) += 1;
    }
    assert!(
        sorted.len() == 1000
            && sorted
                .iter()
                .all(|(&word, &count)| count == 3 && hashed[word].len() == 3)
    );
    assert!(HEAP.contains(words[17].as_ptr()) && vec![0u64; 100_000].iter().all(|&zero| zero == 0));
    assert_eq!(HEAP.validate(), Ok(()));
}

#[test]
fn threads_pass_blocks_to_each_other_while_the_heap_is_inspected() {
    let (sender, receiver) = mpsc::sync_channel::<Vec<u32>>(16);
    std::thread::scope(|threads| {
        for seed in 0..3 {
            let sender = sender.clone();
            threads.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                for _ in 0..effort(20_000) {
                    let len = rng.u32(1..500);
                    sender
                        .send((0..len).filter(|_| true).map(|_| len).collect())
                        .unwrap();
                }
            });
        }
        drop(sender);
        for (count, message) in receiver.into_iter().enumerate() {
            assert!(message.iter().all(|&len| len as usize == message.len()));
            if count % 500 == 0 {
                assert!(
                    HEAP.validate().is_ok()
                        && HEAP.validate_step(50).is_ok()
                        && HEAP.largest_free() > 0
                );
            }
        }
    });
}

#[test]
fn one_threads_tag_never_lands_on_anothers_blocks() {
    let inside = Barrier::new(3);
    let kept = std::thread::scope(|threads| {
        let work = |id: u8| {
            let inside = &inside;
            move || {
                HEAP.with_tag(tag(id), || {
                    inside.wait();
                    let blocks = [(); 100].map(|()| black_box(vec![id; id.into()]));
                    inside.wait();
                    blocks
                })
            }
        };
        [20, 21, 22]
            .map(|id| threads.spawn(work(id)))
            .map(|thread| thread.join().unwrap())
    });
    for id in [20, 21, 22] {
        assert_eq!(
            HEAP.usage(tag(id)),
            Ok(Usage {
                bytes: 100 * usize::from(id),
                blocks: 100
            })
        );
    }
    drop(kept);
}

#[test]
fn tags_nest_survive_growth_and_are_restored_after_a_panic() {
    let tag_of = |data: &[u8]| {
        unsafe { HEAP.info(std::ptr::NonNull::from(data).cast()) }
            .unwrap()
            .tag
    };
    let (mut outer, inner) = HEAP.with_tag(tag(30), || {
        let inner = HEAP.with_tag(tag(31), || vec![1u8]);
        std::panic::catch_unwind(|| {
            HEAP.with_tag(tag(32), || std::panic::resume_unwind(Box::new(())))
        })
        .unwrap_err();
        (vec![1u8], inner)
    });
    outer.resize(100_000, 0);
    assert!(
        tag_of(&outer) == tag(30)
            && tag_of(&inner) == tag(31)
            && tag_of(&black_box(vec![1; 2])) == Tag::DEFAULT
    );
}

#[test]
fn the_allocator_trait_handles_zero_sizes_and_new_alignments() {
    let allocator = HEAP.tagged(tag(40));
    let steps = [
        layout(0, 64),
        layout(10, 2),
        layout(300, 256),
        layout(300, 4096),
        layout(7, 8192),
        layout(0, 1),
    ];
    let mut block = allocator.allocate(steps[0]).unwrap().cast::<u8>();
    for (&old, &new) in steps.iter().zip(&steps[1..]) {
        unsafe {
            block.write_bytes(0xAB, old.size());
            let resized = if new.size() >= old.size() {
                allocator.grow_zeroed(block, old, new)
            } else {
                allocator.shrink(block, old, new)
            };
            let contents = resized.unwrap().as_ref();
            assert!(
                contents
                    .iter()
                    .enumerate()
                    .all(|(index, &byte)| byte == if index < old.size() { 0xAB } else { 0 })
            );
            block = resized.unwrap().cast();
        }
        assert_eq!(block.addr().get() % new.align(), 0);
        assert_eq!(
            HEAP.usage(tag(40)),
            Ok(Usage {
                bytes: new.size(),
                blocks: new.size().min(1)
            })
        );
    }
    assert_eq!(
        allocator_api2::vec![in &HEAP; 1, 2, 3].iter().sum::<i32>(),
        6
    );
}

#[test]
fn exhaustion_is_an_error_and_the_heap_recovers() {
    assert!(Vec::<u8>::new().try_reserve(65 << 20).is_err());
    assert!(HEAP.stats().failed_requests > 0 && Vec::<u8>::new().try_reserve(1 << 20).is_ok());
    static NOTHING: StaticHeap<0> = StaticHeap::new();
    assert_eq!(NOTHING.allocate(bytes(1), Tag::DEFAULT), Err(Error::Full));
}

#[test]
fn a_moved_heap_never_touches_its_old_place() {
    type Heap = StaticHeap<2048>;
    let mut old_place = Box::new(std::mem::MaybeUninit::new(Heap::new()));
    let heap = unsafe { old_place.assume_init_ref() };
    heap.set_fault_handler(common::note_fault);
    let [freed, kept] = [(); 2].map(|()| unsafe { heap.alloc(bytes(16)) });
    unsafe { heap.dealloc(freed, bytes(16)) };

    let moved = Box::new(unsafe { old_place.assume_init_read() });
    let old_place = unsafe {
        std::slice::from_raw_parts_mut(old_place.as_mut_ptr().cast::<u8>(), size_of::<Heap>())
    };
    old_place.fill(0x77);
    let block = unsafe { moved.alloc(bytes(16)) };
    assert!((block.addr() - std::ptr::from_ref(&*moved).addr()) < size_of::<Heap>());
    unsafe { moved.dealloc(kept, bytes(16)) };
    assert_eq!(
        (
            common::faults().len(),
            moved.validate(),
            moved.stats().live_blocks
        ),
        (1, Ok(()), 1)
    );
    assert!(old_place.iter().all(|&byte| byte == 0x77));
}
