//! The `tagzone_` functions, with good and bad arguments, against a list of what should be live.
//!
//! The `malloc` family is left out, since AddressSanitizer needs those names for itself.
#![no_main]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull, null_mut};

use tagzone::LockedZone;
use tagzone_c::*;
use tagzone_fuzz::common::{assert_filled, fill, flip};
use tagzone_fuzz::{Input, Regions};

const SCRATCH_TAG: TagId = 100;

struct Live {
    block: *mut c_void,
    size: usize,
    tag: TagId,
    seed: u8,
    /// For an owned block. A purge nulls it.
    owner: Option<Box<Cell<*mut c_void>>>,
    purgeable: bool,
}

impl Live {
    fn payload(&self) -> NonNull<u8> {
        NonNull::new(self.block.cast()).unwrap()
    }

    fn is_gone(&self) -> bool {
        self.owner.as_ref().is_some_and(|it| it.get().is_null())
    }
}

fn size(input: &mut Input) -> usize {
    match input.below(32) {
        ..31 => input.size(),
        _ => input.pick(&[1 << 32, 1 << 62, isize::MAX as usize, usize::MAX]) - input.below(256),
    }
}

fn align(input: &mut Input) -> usize {
    match input.below(32) {
        ..16 => 0,
        16..30 => input.align(),
        30 => 1 << input.below(64),
        _ => input.word(),
    }
}

fn tag(input: &mut Input) -> TagId {
    input.pick(&[0, 1, 1, 2, 2, 3, 128, 160, 254, 255, 129, 159, 256, !0])
}

fn is_bad_tag(tag: TagId) -> bool {
    matches!(tag, 129..160 | 256..)
}

fn is_bad_align(align: usize) -> bool {
    align.count_ones() > 1
}

/// Whether a request succeeded. It must name a bad argument, and otherwise can only lack room.
#[track_caller]
fn judge(status: Status, align: usize, tag: TagId) -> bool {
    match status {
        TAGZONE_OK => assert!(!is_bad_tag(tag) && !is_bad_align(align)),
        TAGZONE_BAD_TAG => assert!(is_bad_tag(tag)),
        TAGZONE_BAD_ALIGNMENT => assert!(is_bad_align(align)),
        _ => assert!(matches!(status, TAGZONE_FULL | TAGZONE_FRAGMENTED)),
    }
    status == TAGZONE_OK
}

extern "C" fn carry_on(fault: &Fault) -> bool {
    assert!(fault.status >= TAGZONE_NOT_A_BLOCK && fault.report.contains(&0));
    true
}

extern "C" fn append(context: *mut c_void, text: *const c_char, length: usize) {
    // SAFETY: the context is a vector, and the library passes `length` bytes.
    unsafe {
        (*context.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(text.cast::<u8>(), length))
    };
}

extern "C" fn list(context: *mut c_void, block: &Block) {
    // SAFETY: the context is such a vector.
    let blocks = unsafe { &mut *context.cast::<Vec<(*mut c_void, usize, TagId)>>() };
    blocks.extend((block.tag != SCRATCH_TAG).then_some((block.address, block.size, block.tag)));
}

struct Program {
    regions: Regions,
    live: Vec<Live>,
}

impl Program {
    fn new(input: &mut Input) -> Self {
        struct Names([*const c_char; 4]);
        const NAMES: &Names = &Names([
            c"default".as_ptr(),
            ptr::null(),
            c"\xff".as_ptr(),
            c"a long name, which ends up cut in a report: ééééééééééééééééééééééééééééééééééééééééé"
                .as_ptr(),
        ]);
        let regions = Regions::new(input);
        // SAFETY: C cannot start again, so the heap, which is all one cell, is replaced while no
        // call is under way. The names are static, and the regions last until the next input.
        unsafe {
            ptr::from_ref(&HEAP).cast_mut().write(LockedZone::empty());
            tagzone_set_tag_names(NAMES.0.as_ptr(), input.below(5));
            tagzone_set_engine_tag_names(NAMES.0.as_ptr(), input.below(5));
            for expected in [TAGZONE_OK, TAGZONE_OVERLAPS] {
                for memory in &regions.0 {
                    assert_eq!(
                        tagzone_add_region(memory.start.cast(), memory.len),
                        expected
                    );
                }
            }
            if input.below(4) == 3 {
                assert_eq!(tagzone_observe(null_mut(), 0, None), TAGZONE_OK);
            }
        }
        tagzone_set_fault_handler(Some(carry_on));
        tagzone_set_reclaim_hook(None);
        let live = Vec::new();
        Self { regions, live }
    }

    fn forget_purged(&mut self) {
        self.live.retain(|it| !(it.purgeable && it.is_gone()));
    }

    fn admit(&mut self, mut new: Live, align: usize) {
        self.forget_purged();
        let span = |it: &Live| it.block.addr()..it.block.addr() + it.size + 1;
        let at = span(&new);
        assert!(at.start.is_multiple_of(if align == 0 { 16 } else { align }));
        assert!(self.regions.holding(at.clone()).is_some());
        let mut others = self.live.iter().map(span);
        assert!(others.all(|other| other.end <= at.start || at.end <= other.start));
        new.seed = new.seed.wrapping_add(self.live.len() as u8);
        fill(new.payload(), new.size, new.seed);
        self.live.push(new);
    }

    fn allocate(&mut self, input: &mut Input) {
        let (size, align, tag) = (size(input), align(input), tag(input));
        let owner = (input.below(4) == 3).then(|| Box::new(Cell::new(null_mut())));
        let mut block = ptr::dangling_mut();
        // SAFETY: the owner variable is kept for as long as its block.
        let status = unsafe {
            match &owner {
                Some(owner) => tagzone_allocate_owned(size, align, tag, owner.as_ptr(), &mut block),
                None => tagzone_allocate(size, align, tag, &mut block),
            }
        };
        assert_eq!(judge(status, align, tag), !block.is_null());
        if !block.is_null() {
            let (seed, purgeable) = (0, false);
            self.admit(
                Live {
                    block,
                    size,
                    tag,
                    seed,
                    owner,
                    purgeable,
                },
                align,
            );
        }
    }

    /// One call on a live block.
    fn change(&mut self, input: &mut Input) -> Option<()> {
        let index = usize::from(input.byte()).checked_rem(self.live.len())?;
        let mut it = self.live.swap_remove(index);
        assert_filled(it.payload(), it.size, usize::MAX, it.seed);
        let owned = it.owner.is_some();
        let if_owned = if owned { TAGZONE_OK } else { TAGZONE_MISUSE };
        // SAFETY: the block is live and the program's, and a changed guard is put back.
        unsafe {
            match input.below(12) {
                ..4 => {
                    assert_eq!(tagzone_free(it.block), TAGZONE_OK);
                    assert_eq!(it.is_gone(), owned);
                    if input.flag() {
                        assert!(tagzone_free(it.block) >= TAGZONE_NOT_A_BLOCK);
                    }
                    return Some(());
                }
                4..7 => {
                    let (size, align, old) = (size(input), align(input), it.block);
                    let status = tagzone_resize(&mut it.block, size, align);
                    if !(owned && status == TAGZONE_MISUSE) && judge(status, align, it.tag) {
                        assert!(!owned);
                        assert_filled(it.payload(), it.size, size, it.seed);
                        self.admit(Live { size, ..it }, align);
                        return Some(());
                    }
                    assert_eq!(it.block, old);
                }
                7 => {
                    let tag = tag(input);
                    if judge(tagzone_retag(it.block, tag), 0, tag) {
                        it.tag = tag;
                    }
                }
                8 | 9 => {
                    let (tag, purgeable) = (tag(input), input.flag());
                    let status = tagzone_retag_owned(it.block, tag, purgeable);
                    let expected = if is_bad_tag(tag) {
                        TAGZONE_BAD_TAG
                    } else {
                        if_owned
                    };
                    assert_eq!(status, expected);
                    if status == TAGZONE_OK {
                        (it.tag, it.purgeable) = (tag, purgeable);
                    }
                }
                10 => {
                    let owner = Box::new(Cell::new(null_mut()));
                    assert_eq!(tagzone_set_owner(it.block, owner.as_ptr()), if_owned);
                    it.owner = owned.then_some(owner);
                }
                _ => {
                    let (offset, bits) = (input.pick(&[-1, it.size as isize]), input.byte().max(1));
                    flip(it.payload(), offset, bits);
                    assert!(tagzone_free(it.block) >= TAGZONE_NOT_A_BLOCK);
                    assert!(
                        tagzone_validate(Some(&mut MaybeUninit::uninit())) >= TAGZONE_NOT_A_BLOCK
                    );
                    write_reports();
                    flip(it.payload(), offset, bits);
                }
            }
        }
        self.live.push(it);
        Some(())
    }

    /// Every call refuses a pointer that is not a block.
    fn stray(&self, input: &mut Input) {
        let memory = &self.regions.0[input.below(self.regions.0.len())];
        let near = memory.start.wrapping_add(input.size()).wrapping_sub(48);
        let end = memory.start.wrapping_add(memory.len + 16 - input.below(64));
        let wild = ptr::without_provenance_mut((input.word() as i16) as usize | 8);
        let mut pointer: *mut c_void = input.pick(&[near, end, wild]).cast();
        let is_live = self.live.iter().any(|it| it.block == pointer);
        assert_eq!(tagzone_contains(pointer), is_live);
        if is_live {
            return;
        }
        // SAFETY: the pointer is not a block, and there is one thread.
        let statuses = unsafe {
            [
                tagzone_get_block(pointer, &mut MaybeUninit::uninit()),
                tagzone_retag(pointer, 1),
                tagzone_retag_owned(pointer, 1, true),
                tagzone_set_owner(pointer, null_mut()),
                tagzone_resize(&mut pointer, input.size(), 0),
                tagzone_free(pointer),
            ]
        };
        assert!(
            statuses.iter().all(|&it| it >= TAGZONE_NOT_A_BLOCK),
            "{statuses:?}"
        );
    }

    fn free_tags(&mut self, input: &mut Input) {
        let (first, last, mut freed) = (tag(input), tag(input), 0);
        // SAFETY: those blocks are dropped from the list below.
        let status = unsafe { tagzone_free_tags(first, last, Some(&mut freed)) };
        if is_bad_tag(first) || is_bad_tag(last) {
            return assert_eq!(status, TAGZONE_BAD_TAG);
        }
        let doomed = self
            .live
            .extract_if(.., |it| (first..=last).contains(&it.tag));
        let doomed = doomed.inspect(|it| assert_eq!(it.is_gone(), it.owner.is_some()));
        assert_eq!((status, freed), (TAGZONE_OK, doomed.count()));
    }

    /// A static block can be freed and retagged to no effect, and resized into the heap.
    fn copy_static(&mut self, input: &mut Input) {
        let (bytes, len) = (
            [input.pick(b"\x0009a"), input.pick(b"\0\0x")],
            input.below(4),
        );
        // SAFETY: there are two bytes, and a static block is everyone's.
        unsafe {
            let mut block = tagzone_static_block(bytes.as_ptr().cast(), len);
            if block.is_null() {
                return;
            }
            assert_eq!(
                [tagzone_free(block), tagzone_retag(block, 1)],
                [TAGZONE_OK; 2]
            );
            let (size, align) = (size(input).max(3), align(input));
            if judge(tagzone_resize(&mut block, size, align), align, 0) {
                assert_eq!(
                    std::slice::from_raw_parts(block.cast::<u8>(), len),
                    &bytes[..len]
                );
                assert_eq!(tagzone_free(block), TAGZONE_OK);
            }
        }
    }

    fn use_scratch(&mut self, input: &mut Input) {
        let (capacity, mut area) = (size(input), MaybeUninit::uninit());
        if !judge(
            tagzone_scratch_create(capacity, SCRATCH_TAG, &mut area),
            0,
            0,
        ) {
            return;
        }
        // SAFETY: the area lasts until the last line, and its parts are the program's.
        unsafe {
            let mut area = NonNull::new(area.assume_init()).unwrap();
            for _ in 0..input.below(4) {
                let part = |_| Part {
                    size: size(input),
                    align: align(input),
                    address: null_mut(),
                };
                let mut parts = [0; 3].map(part);
                let parts = &mut parts[..input.below(4)];
                let status =
                    tagzone_scratch_reserve(area.as_mut(), parts.as_mut_ptr(), parts.len());
                if status != TAGZONE_OK {
                    assert!(matches!(status, TAGZONE_FULL | TAGZONE_BAD_ALIGNMENT));
                    continue;
                }
                for part in parts {
                    assert!(part.address.addr().is_multiple_of(part.align.max(1)));
                    let bytes =
                        std::slice::from_raw_parts_mut(part.address.cast::<u8>(), part.size);
                    assert!(*bytes == vec![0; part.size]);
                    bytes.fill(0xEE);
                }
                assert_eq!(tagzone_scratch_destroy(area), TAGZONE_BUSY);
                assert_eq!(tagzone_scratch_release(area.as_mut()), TAGZONE_OK);
                if input.flag() {
                    assert_eq!(tagzone_scratch_reset(area.as_mut()), TAGZONE_OK);
                }
            }
            assert_eq!(tagzone_scratch_release(area.as_mut()), TAGZONE_MISUSE);
            assert_eq!(tagzone_scratch_destroy(area), TAGZONE_OK);
        }
    }

    fn audit(&self) {
        assert_eq!(tagzone_validate(None), TAGZONE_OK);
        let mut expected = Vec::from_iter(self.live.iter().map(|it| (it.block, it.size, it.tag)));
        let mut walked: Vec<(*mut c_void, usize, TagId)> = Vec::new();
        expected.sort();
        assert_eq!(tagzone_walk(list, (&raw mut walked).cast()), TAGZONE_OK);
        assert_eq!(walked, expected);
        let (mut stats, mut usage) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        tagzone_get_stats(&mut stats);
        assert_eq!(tagzone_get_usage(1, &mut usage), TAGZONE_OK);
        // SAFETY: the calls have filled them in.
        let (stats, usage) = unsafe { (stats.assume_init(), usage.assume_init()) };
        assert_eq!(stats.live_blocks, self.live.len());
        let sizes = self.live.iter().filter(|it| it.tag == 1).map(|it| it.size);
        assert_eq!(usage.bytes, sizes.sum());
        for it in &self.live {
            assert_filled(it.payload(), it.size, usize::MAX, it.seed);
            assert!(
                it.owner
                    .as_ref()
                    .is_none_or(|owner| owner.get() == it.block)
            );
        }
    }
}

fn write_reports() {
    const LABEL: &CStr = c"a, label*";
    let mut text: Vec<u8> = Vec::new();
    tagzone_write_table(append, (&raw mut text).cast());
    // SAFETY: the label is a C string.
    unsafe { tagzone_write_snapshot(LABEL.as_ptr(), append, (&raw mut text).cast()) };
    let text = String::from_utf8(text).unwrap();
    assert!(text.lines().last().unwrap().contains(",end,"));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let mut program = Program::new(input);
    while input.has_more() {
        match input.below(24) {
            ..9 => program.allocate(input),
            9..18 => _ = program.change(input),
            18 => program.stray(input),
            19 => program.free_tags(input),
            20 => program.copy_static(input),
            21 => program.use_scratch(input),
            22 => _ = tagzone_largest_free(),
            _ => program.audit(),
        }
        program.forget_purged();
    }
    program.audit();
});
