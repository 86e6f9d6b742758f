#![no_std]
#![no_main]

tagzone_footprint::export!(linked_list_allocator::Heap);
