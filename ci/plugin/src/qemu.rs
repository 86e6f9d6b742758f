//! The part of QEMU's plugin interface, version 1, that is used here. Debian ships no header.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// A run of guest instructions that is being translated.
pub enum Block {}
/// One instruction of a [`Block`].
pub enum Instruction {}

/// The callback reads no guest registers.
pub const NO_REGISTERS: c_int = 0;
/// The callback wants loads and stores.
pub const LOADS_AND_STORES: c_int = 3;
/// The inline operation that adds to a `u64`.
pub const ADD_U64: c_int = 0;

unsafe extern "C" {
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(
        id: u64,
        callback: unsafe extern "C" fn(u64, *mut Block),
    );
    pub fn qemu_plugin_register_atexit_cb(
        id: u64,
        callback: extern "C" fn(u64, *mut c_void),
        data: *mut c_void,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: *mut Instruction,
        callback: extern "C" fn(c_uint, *mut c_void),
        flags: c_int,
        data: *mut c_void,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_inline(
        instruction: *mut Instruction,
        operation: c_int,
        target: *mut u64,
        operand: u64,
    );
    pub fn qemu_plugin_register_vcpu_mem_cb(
        instruction: *mut Instruction,
        callback: extern "C" fn(c_uint, u32, u64, *mut c_void),
        flags: c_int,
        accesses: c_int,
        data: *mut c_void,
    );
    pub fn qemu_plugin_tb_n_insns(block: *const Block) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: *const Block, index: usize) -> *mut Instruction;
    pub fn qemu_plugin_insn_vaddr(instruction: *const Instruction) -> u64;
    pub fn qemu_plugin_insn_data(instruction: *const Instruction) -> *const u8;
    pub fn qemu_plugin_insn_disas(instruction: *const Instruction) -> *const c_char;
    pub fn qemu_plugin_path_to_binary() -> *const c_char;
    pub fn qemu_plugin_start_code() -> u64;
    pub safe fn qemu_plugin_mem_size_shift(access: u32) -> c_uint;
    pub safe fn qemu_plugin_mem_is_store(access: u32) -> bool;
}
