//! Call stacks, each stored once, so that a record needs only an id.
//!
//! A whole stack is kept because the device cannot tell `alloc`'s frames from the program's. The
//! viewer can. The storage is a table of buckets, then entries `[next, depth, frames...]`. An id
//! is an entry's index. Entries never change, so they can be lent out for good.

use core::ptr::NonNull;

pub(super) const MAX_DEPTH: usize = 32;
const HEAD: usize = 2;

pub(super) struct Stacks {
    words: Option<NonNull<usize>>,
    len: usize,
    used: usize,
}

impl Stacks {
    pub const NONE: Self = Self {
        words: None,
        len: 0,
        used: 0,
    };

    pub fn new(storage: &'static mut [usize]) -> Self {
        if storage.is_empty() {
            return Self::NONE;
        }
        storage.fill(0);
        let len = storage.len().min(u32::MAX as usize);
        let mut stacks = Self {
            words: Some(NonNull::from(storage).cast()),
            len,
            used: 0,
        };
        stacks.used = stacks.buckets();
        stacks
    }

    fn buckets(&self) -> usize {
        self.len / 16 + 1
    }

    fn word(&self, index: usize) -> Option<usize> {
        // SAFETY: the index is in the storage.
        self.words
            .filter(|_| index < self.used)
            .map(|words| unsafe { words.add(index).read() })
    }

    /// The frames of the entry `id`.
    pub fn get(&self, id: u32) -> Option<&'static [usize]> {
        let id = Some(id as usize).filter(|&id| id >= self.buckets())?;
        let depth = self
            .word(id.checked_add(1)?)
            .filter(|&depth| depth <= self.used - id - HEAD)?;
        // SAFETY: the range is in the entries, which are never written again.
        Some(unsafe { NonNull::slice_from_raw_parts(self.words?.add(id + HEAD), depth).as_ref() })
    }

    /// The entry that follows the entry `id`, or the first for 0.
    pub fn after(&self, id: u32) -> Option<(u32, &'static [usize])> {
        let next = self
            .get(id)
            .map_or(self.buckets(), |frames| id as usize + HEAD + frames.len());
        Some((next as u32, self.get(next as u32)?))
    }

    /// The id of this stack, after storing it if it is new and there is room.
    pub fn intern(&mut self, frames: &[usize]) -> Option<u32> {
        let hash = frames
            .iter()
            .fold(0usize, |hash, frame| hash.rotate_left(5) ^ frame);
        let bucket = hash % self.buckets();
        let newest = self.word(bucket).filter(|_| !frames.is_empty())?;
        let mut id = newest;
        while id != 0 {
            if self.get(id as u32)? == frames {
                return Some(id as u32);
            }
            id = self.word(id)?;
        }
        let (id, words) = (self.used, self.words?);
        self.used = Some(id + HEAD + frames.len()).filter(|&end| end <= self.len)?;
        // SAFETY: the new entry is in the storage and above all that is lent out; a bucket never is.
        unsafe {
            words
                .add(id)
                .cast::<[usize; HEAD]>()
                .write([newest, frames.len()]);
            words
                .add(id + HEAD)
                .copy_from_nonoverlapping(NonNull::from(frames).cast(), frames.len());
            words.add(bucket).write(id);
        }
        Some(id as u32)
    }
}
