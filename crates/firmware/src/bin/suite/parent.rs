//! Two zones share one parent heap: one for the main loop, and one for an interrupt.

use alloc::boxed::Box;

use fastrand::Rng;
use firmware::context::Shared;
use firmware::{say, timer};
use tagzone::ParentHeap;
use tagzone::allocator_api2::alloc::{Allocator, Layout};

use crate::{Lock, Zone};

const RAM_BYTES: usize = 4000;
const BUDGET: usize = 3200;

static RAM: ParentHeap<Lock> = ParentHeap::empty();
static AUDIO: Zone = Zone::empty();
static RADIO: Zone = Zone::empty();

/// A block that is filled with the low byte of its size.
struct Block(&'static Zone, &'static mut [u8]);

impl Block {
    fn new(zone: &'static Zone, size: usize) -> Option<Self> {
        let mut block = Allocator::allocate(zone, Layout::array::<u8>(size).ok()?).ok()?;
        // SAFETY: the block is new, and this value frees it.
        unsafe {
            block.cast::<u8>().write_bytes(size as u8, size);
            Some(Self(zone, block.as_mut()))
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (layout, bytes) = (Layout::for_value(self.1), core::mem::take(&mut self.1));
        assert!(bytes.iter().all(|&byte| byte == layout.size() as u8));
        // SAFETY: `new` allocated it from this zone.
        unsafe { Allocator::deallocate(self.0, core::ptr::NonNull::from(bytes).cast(), layout) };
    }
}

pub fn sharing() {
    RAM.init(Box::leak(Box::new_uninit_slice(RAM_BYTES)))
        .unwrap();
    assert!(AUDIO.set_parent(&RAM, BUDGET) && RADIO.set_parent(&RAM, BUDGET));

    // Each in turn holds more than half of the RAM, which no fixed partition would allow.
    for (one, other) in [(&AUDIO, &RADIO), (&RADIO, &AUDIO)] {
        assert!(Block::new(one, BUDGET + 1).is_none());
        let _large = Block::new(one, 3000).unwrap();
        assert!(Block::new(other, 3000).is_none());
        assert!(Block::new(other, 500).is_some());
    }

    static PACKETS: Shared<[Option<Block>; 3]> = Shared::new([None, None, None]);
    fn tick() {
        let ticks = timer::ticks() as usize;
        let packet = Block::new(&RADIO, 1 + ticks * 37 % 200);
        drop(PACKETS.with(|packets| core::mem::replace(&mut packets[ticks % 3], packet)));
    }
    let (mut random, mut met) = (Rng::with_seed(2), 0);
    timer::during(tick, || {
        let mut samples = [const { None }; 5];
        while timer::ticks() < 2000 || met < 2000 {
            let block = Block::new(&AUDIO, random.usize(1..500));
            met += u32::from(block.is_some());
            samples[random.usize(..5)] = block;
            assert!(AUDIO.borrowed() <= BUDGET);
        }
    });
    assert!(PACKETS.with(|packets| packets.iter().any(Option::is_some)));
    drop(PACKETS.with(core::mem::take));
    assert_eq!((AUDIO.validate(), RADIO.validate()), (Ok(()), Ok(())));
    assert_eq!((AUDIO.borrowed(), RADIO.borrowed(), RAM.used()), (0, 0, 0));
    say!(
        "  all came back, after {met} blocks and {} interrupts",
        timer::ticks()
    );
}
