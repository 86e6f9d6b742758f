//! Empty: `ci/boards.sh` builds it to get `core` and `alloc` for a board.

#![no_std]
