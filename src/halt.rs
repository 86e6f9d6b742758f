//! Stops the program with a report, when a fault has no handler.

use core::fmt::Arguments;

core::cfg_select! {
    // PowerPC has no bare-metal target, so its firmware claims to be Linux, without a libc.
    all(unix, any(feature = "std", not(all(target_arch = "powerpc", panic = "abort")))) => {
        use core::ffi::{c_int, c_void};
        use core::fmt::{self, Write};

        unsafe extern "C" {
            fn write(file: c_int, bytes: *const c_void, len: usize) -> isize;
            safe fn abort() -> !;
        }

        struct StandardError;

        impl Write for StandardError {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                // SAFETY: the pointer and length are those of `text`.
                let written = unsafe { write(2, text.as_ptr().cast(), text.len()) };
                if written < 0 { Err(fmt::Error) } else { Ok(()) }
            }
        }

        /// It does not panic, because std's panic allocates, from a heap that is damaged, and can
        /// deadlock if that heap is too small for a backtrace.
        #[cold]
        pub(crate) fn halt(report: Arguments<'_>) -> ! {
            let _ = writeln!(StandardError, "{report}");
            abort()
        }
    }
    _ => {
        /// The panic cannot unwind past a C function.
        #[cold]
        pub(crate) fn halt(report: Arguments<'_>) -> ! {
            extern "C" fn stop(report: &Arguments<'_>) -> ! {
                panic!("{report}")
            }
            stop(&report)
        }
    }
}
