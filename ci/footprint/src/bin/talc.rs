#![no_std]
#![no_main]

use tagzone_footprint::adapters::ViaGlobal;

tagzone_footprint::export!(ViaGlobal<talc::TalcCell<talc::source::Manual>>);
