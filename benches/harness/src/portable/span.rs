//! Marks for the QEMU plugin, which counts the instructions between them. One thread only.
//!
//! The plugin finds these functions by name. Any program can include this file by `#[path]`.

use core::hint::black_box;

/// How many kinds of span are tallied apart.
pub const KINDS: usize = 4;

macro_rules! mark {
    ($(#[$doc:meta])* $visibility:vis $function:ident, $symbol:literal, $distinct:literal) => {
        $(#[$doc])*
        #[unsafe(export_name = $symbol)]
        #[inline(never)]
        $visibility extern "C" fn $function() {
            // Functions with the same body would be merged.
            black_box($distinct);
        }
    };
}

mark!(
    /// Begins a span. Spans do not nest.
    pub start, "tagzone_span_start", 101u32
);
mark!(
    /// Makes the plugin write a line with three numbers for each kind (spans, their instructions
    /// in all, the longest), and start its tallies again.
    pub report, "tagzone_span_report", 102u32
);
mark!(stop_0, "tagzone_span_stop_0", 103u32);
mark!(stop_1, "tagzone_span_stop_1", 104u32);
mark!(stop_2, "tagzone_span_stop_2", 105u32);
mark!(stop_3, "tagzone_span_stop_3", 106u32);

/// Ends a span, and adds it to the tally for `kind`, a constant below [`KINDS`].
#[inline(always)]
pub fn stop(kind: usize) {
    let stops: [extern "C" fn(); KINDS] = [stop_0, stop_1, stop_2, stop_3];
    stops[kind]();
}
