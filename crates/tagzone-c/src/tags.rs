//! Tags as C numbers them, which is by their ids.

use core::ffi::c_uint;

use tagzone::Tag;

use crate::status::{Failure, TAGZONE_BAD_TAG};

/// Says who owns a block.
pub type TagId = c_uint;

/// Tags from 0 to this one are the program's own, and mean the same in C and in Rust.
pub const TAGZONE_LAST_TAG: TagId = 128;
/// The first of the tags for an engine's layer, which safe Rust cannot use.
pub const TAGZONE_FIRST_ENGINE_TAG: TagId = 160;
/// The last of them.
pub const TAGZONE_LAST_ENGINE_TAG: TagId = 254;
/// The tag of the blocks of `malloc` and its family.
pub const TAGZONE_MALLOC_TAG: TagId = 255;
/// Stands for a tag that is not known.
pub const TAGZONE_NO_TAG: TagId = 256;

const _: () = {
    assert!(TAGZONE_LAST_TAG == Tag::MAX_ID as TagId);
    assert!(TAGZONE_FIRST_ENGINE_TAG + Tag::FOREIGN_COUNT as TagId == TAGZONE_NO_TAG);
    assert!(matches!(tag(TAGZONE_MALLOC_TAG), Ok(tag) if tag.id() as TagId == TAGZONE_MALLOC_TAG));
};

#[inline(always)]
pub(crate) const fn tag(id: TagId) -> Result<Tag, Failure> {
    let tag = match id {
        ..=TAGZONE_LAST_TAG => Tag::new(id as u8),
        // SAFETY: this crate is the layer that foreign tags are for, and hands none to Rust.
        TAGZONE_FIRST_ENGINE_TAG..TAGZONE_NO_TAG => unsafe {
            Tag::foreign((id - TAGZONE_FIRST_ENGINE_TAG) as u8)
        },
        _ => None,
    };
    match tag {
        Some(tag) => Ok(tag),
        None => Err(Failure(TAGZONE_BAD_TAG)),
    }
}
