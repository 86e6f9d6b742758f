//! The free-space index: where the free memory is, and how it is taken and given back.

mod bins;
mod classes;
mod cursor;
mod deferred;
mod regions;
mod search;
mod space;

pub(crate) use cursor::Cursor;
pub(crate) use deferred::{DeferredLists, List, MAX_SMALL};
pub(crate) use search::{Need, Search};
pub(crate) use space::Space;
