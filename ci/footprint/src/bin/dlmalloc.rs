#![no_std]
#![no_main]

tagzone_footprint::export!(dlmalloc::Dlmalloc<tagzone_footprint::adapters::OneRegion>);
