//! Formatted text for C, without allocating.

use core::ffi::{c_char, c_void};
use core::fmt::{self, Arguments, Write};

/// Receives `length` bytes of text, with no terminating zero.
pub type Writer = extern "C" fn(context: *mut c_void, text: *const c_char, length: usize);

/// Hands each piece of text to a closure.
pub(crate) struct Pieces<F>(pub F);

impl<F: FnMut(&str)> Write for Pieces<F> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0)(text);
        Ok(())
    }
}

pub(crate) fn to_writer(write: Writer, context: *mut c_void) -> impl Write {
    Pieces(move |text: &str| write(context, text.as_ptr().cast(), text.len()))
}

/// As much of `text` as fits before a terminating zero.
pub(crate) fn c_string<const N: usize>(text: Arguments<'_>) -> [c_char; N] {
    let mut buffer = [0; N];
    let mut places = buffer[..N - 1].iter_mut();
    let _ = Pieces(|piece: &str| {
        for (byte, place) in piece.bytes().zip(&mut places) {
            *place = byte as c_char;
        }
    })
    .write_fmt(text);
    buffer
}
