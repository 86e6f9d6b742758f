#![no_std]
#![no_main]

tagzone_footprint::export!(tagzone_footprint::adapters::Rlsf<u16, 16>);
