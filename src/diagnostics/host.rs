//! Return addresses on Linux, from the unwinder that `std` links.

use core::ffi::{c_int, c_void};

type Visit = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(*const usize, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

/// The unwinder gives the address after SPARC's call and its delay slot.
const PAST_THE_CALL: usize = if cfg!(any(target_arch = "sparc", target_arch = "sparc64")) {
    8
} else {
    0
};
const CARRY_ON: c_int = 0;
const STOP: c_int = 5;

/// A [`Backtrace`](super::Backtrace) hook for Linux. It costs some microseconds a call.
pub fn host_backtrace(frames: &mut [usize]) -> usize {
    unsafe extern "C" fn visit(frame: *mut c_void, data: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its own frame, and the data given below.
        let (address, places) = unsafe {
            (
                _Unwind_GetIP(frame),
                &mut *data.cast::<core::slice::IterMut<'_, usize>>(),
            )
        };
        match address
            .checked_sub(PAST_THE_CALL)
            .filter(|&address| address != 0)
            .and_then(|address| Some((address, places.next()?)))
        {
            Some((address, place)) => {
                *place = address;
                CARRY_ON
            }
            None => STOP,
        }
    }

    let (room, mut places) = (frames.len(), frames.iter_mut());
    // SAFETY: `visit` gets the type of data that it expects.
    unsafe { _Unwind_Backtrace(visit, (&raw mut places).cast()) };
    room - places.len()
}

/// The program's run-time addresses less those in its ELF file.
pub(super) fn load_bias() -> usize {
    unsafe extern "C" fn first_object(
        info: *const usize,
        _size: usize,
        bias: *mut c_void,
    ) -> c_int {
        // SAFETY: the bias is the first field of `dl_phdr_info`, and `bias` is given below.
        unsafe { bias.cast::<usize>().write(info.read()) };
        STOP
    }

    let mut bias = 0usize;
    // SAFETY: the callback gets the type of data that it expects. The program is listed first.
    unsafe { dl_iterate_phdr(first_object, (&raw mut bias).cast()) };
    bias
}
