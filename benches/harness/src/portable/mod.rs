//! The part of the benchmarks that needs neither `std` nor `alloc`.
//!
//! Firmware includes it by `#[path]`, and depends on `tagzone`, `talc`, `rlsf`, `dlmalloc` and
//! `linked_list_allocator`; on `o1heap` too if it has a feature of that name.

pub mod adapters;
pub mod contender;
pub mod replay;
pub mod span;
