//! The default fault handler stops the program with its report, and nothing unwinds out of the
//! global allocator. Each case runs in a forked child, which also works under emulation.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each test says what it does to the heap"
)]

use std::alloc::{GlobalAlloc, Layout};
use std::io::Read;
use std::os::fd::AsRawFd;

use tagzone::StaticHeap;

static HEAP: StaticHeap<4096> = StaticHeap::new();
tagzone::tags!(fn names; RADIO);
const ELEVEN: Layout = Layout::new::<[u8; 11]>();

/// What a child that runs `work` prints before it aborts.
fn last_words(work: fn()) -> String {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let child = unsafe { libc::fork() };
    if child == 0 {
        unsafe { libc::dup2(writer.as_raw_fd(), 2) };
        let unwound = std::panic::catch_unwind(work).is_err();
        unsafe { libc::_exit(unwound.into()) };
    }
    drop(writer);
    let (mut text, mut status) = (String::new(), 0);
    reader.read_to_string(&mut text).unwrap();
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert!(
        libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGABRT,
        "{status}: {text}"
    );
    text
}

fn overrun() {
    HEAP.set_tag_names(names);
    let block = HEAP.allocate(ELEVEN, RADIO).unwrap().as_ptr();
    unsafe {
        block.add(11).write(0);
        HEAP.dealloc(block, ELEVEN);
    }
}

// One test, since a fork copies whatever locks other threads hold.
#[test]
fn faults_and_panicking_hooks_abort() {
    let report = last_words(overrun);
    assert!(
        report.starts_with("tagzone: overrun at 0x") && report.contains("11 bytes, owned by RADIO"),
        "{report}"
    );

    let report = last_words(|| {
        HEAP.set_fault_handler(|_| std::panic::resume_unwind(Box::new(())));
        overrun();
    });
    assert!(
        report.contains("a hook panicked in the global allocator"),
        "{report}"
    );

    #[cfg(feature = "diagnostics")]
    {
        use tagzone::diagnostics::{HistorySlot, Recording};
        let report = last_words(|| {
            HEAP.observe(Recording {
                history: vec![HistorySlot::EMPTY; 4].leak(),
                ..Recording::default()
            });
            overrun();
        });
        assert!(
            report.contains("#1 Allocate 11 bytes") && report.contains("halting.rs"),
            "{report}"
        );
    }
}
