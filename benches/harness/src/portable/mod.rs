//! The part of the benchmarks that is `no_std` and allocates nothing itself.
//!
//! Firmware includes it by `#[path]`, and depends on `tagzone`, `talc`, `rlsf`, `dlmalloc` and
//! `linked_list_allocator`; on `o1heap` too if it has a feature of that name. talc links `alloc`, so
//! such an image needs a global allocator.

pub mod adapters;
pub mod contender;
pub mod replay;
pub mod span;
