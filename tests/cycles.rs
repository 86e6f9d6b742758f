//! Links that lead in a circle point back to each other, and must still be refused.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each test says what it does to the heap"
)]

mod common;

use common::{bytes, tag, zone};
use tagzone::{Error, FaultKind};

/// This is what `list_del_init` does to a node that has been freed.
#[test]
fn a_freed_block_that_points_to_itself_is_caught() {
    let (mut zone, _memory) = zone(2000);
    zone.set_deferral(false);
    let [_, node, above, _] = [40; 4].map(|size| zone.allocate(bytes(size), tag(1)).unwrap());
    unsafe {
        zone.free(node).unwrap();
        node.cast().write([node; 2]);
    }
    assert_eq!(zone.validate().unwrap_err().kind, FaultKind::WriteAfterFree);
    assert!(unsafe { zone.free(above) }.is_err());
}

#[test]
fn a_search_ends_on_a_list_that_is_a_ring() {
    let (mut zone, _memory) = zone(4000);
    let [_, one, _, other, _] =
        [8, 1024, 8, 1024, 1500].map(|size| zone.allocate(bytes(size), tag(1)).unwrap());
    unsafe { zone.free(one).and(zone.free(other)) }.unwrap();
    zone.largest_free();
    unsafe {
        one.cast().write([other; 2]);
        other.cast().write([one; 2]);
    }
    assert_eq!(zone.largest_free(), 0);
    let refusal = zone.allocate(bytes(1100), tag(1));
    assert!(matches!(refusal, Err(Error::Fault(_))));
}
