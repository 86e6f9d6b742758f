//! Correct calls on a `Zone` or a `LockedZone`, judged by the model that the tests use.
#![no_main]

use tagzone_fuzz::common::model::{Model, Op};
use tagzone_fuzz::{Input, Regions};

fn op(input: &mut Input) -> Op {
    match input.below(20) {
        ..7 => Op::Allocate {
            size: input.size(),
            align: input.align(),
            tag: input.byte() % 6,
            place: input.placement(),
        },
        7..12 => Op::Free {
            block: input.byte().into(),
            bare: input.flag(),
        },
        12..15 => Op::Resize {
            block: input.byte().into(),
            size: input.size(),
            bare: input.flag(),
        },
        15 => Op::Retag {
            block: input.byte().into(),
            tag: input.byte() % 6,
        },
        16 => Op::FreeTags {
            low: input.byte() % 6,
            high: input.byte() % 6,
        },
        17 => Op::TakeLargest,
        18 => Op::Patrol,
        _ => Op::Audit,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let regions = Regions::new(input);
    let mut model = Model::new(input.flag(), input.below(4) != 3, &regions.0);
    while input.has_more() {
        model.apply(op(input));
    }
    model.finish();
});
