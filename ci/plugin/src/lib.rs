//! A QEMU plugin that stops a program at a misaligned access, or counts its instructions.
//!
//! | Option | Effect |
//! |---|---|
//! | `align=on` | any misaligned access by the executable's own code ends QEMU with SIGBUS |
//! | `spans=FILE` | counts marked spans, and adds a line to `FILE` at each report mark |
//! | `profile=FILE` | at exit, writes where the instructions inside spans went |
//! | `elf=FILE` | the executable; needed under system emulation only |

mod align;
mod profile;
mod program;
mod qemu;
mod spans;

use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;

use program::Program;
use qemu::*;

#[derive(Default)]
struct Options {
    align: bool,
    count: bool,
    profile: Option<File>,
    elf: Option<PathBuf>,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();
static PROGRAM: OnceLock<Program> = OnceLock::new();

/// The version of the plugin interface: that of QEMU 6.0 to 8.2.
#[unsafe(export_name = "qemu_plugin_version")]
pub static INTERFACE_VERSION: c_int = 1;

/// QEMU's entry point. Returns non-zero, which stops QEMU, if an option is wrong.
///
/// # Safety
///
/// `arguments` points to `count` C strings, and `id` is this plugin's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qemu_plugin_install(
    id: u64,
    _info: *const c_void,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    let mut options = Options::default();
    for index in 0..count as usize {
        // SAFETY: the caller's promise.
        let argument = unsafe { string(*arguments.add(index)) };
        if let Err(error) = options.set(&argument) {
            eprintln!("plugin option {argument}: {error}");
            return 1;
        }
    }
    OPTIONS.get_or_init(|| options);
    // SAFETY: the callbacks have the types that QEMU calls them with.
    unsafe {
        qemu_plugin_register_vcpu_tb_trans_cb(id, instrument);
        qemu_plugin_register_atexit_cb(id, finish, ptr::null_mut());
    }
    0
}

impl Options {
    fn set(&mut self, argument: &str) -> Result<(), Box<dyn Error>> {
        match argument.split_once('=') {
            Some(("align", "on")) => self.align = true,
            Some(("align", "off")) => self.align = false,
            Some(("spans", path)) => {
                *spans::OUTPUT.lock().unwrap() = Some(File::create(path)?);
                self.count = true;
            }
            Some(("profile", path)) => {
                self.profile = Some(File::create(path)?);
                self.count = true;
            }
            Some(("elf", path)) => self.elf = Some(path.into()),
            _ => return Err("expected align=on|off, spans=FILE, profile=FILE or elf=FILE".into()),
        }
        Ok(())
    }
}

/// # Safety
///
/// `text` is a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

/// The guest's executable. QEMU knows where it is only once the guest runs.
fn program() -> &'static Program {
    PROGRAM.get_or_init(|| {
        let (path, start) = match &OPTIONS.wait().elf {
            Some(path) => (path.clone(), None),
            // SAFETY: the first call comes from `instrument`, on a guest CPU's thread.
            None => unsafe {
                let path = qemu_plugin_path_to_binary();
                assert!(!path.is_null(), "system emulation needs elf=FILE");
                (string(path).into(), Some(qemu_plugin_start_code()))
            },
        };
        Program::read(path.clone(), start)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    })
}

/// Attaches callbacks to a block's instructions.
///
/// # Safety
///
/// QEMU is translating `block`.
unsafe extern "C" fn instrument(_id: u64, block: *mut Block) {
    let (options, program) = (OPTIONS.wait(), program());
    // SAFETY: the block and its instructions are valid during this call, and all that the
    // callbacks are given is static.
    unsafe {
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let instruction = qemu_plugin_tb_get_insn(block, index);
            let address = qemu_plugin_insn_vaddr(instruction);
            let tagged = ptr::without_provenance_mut(address as usize);
            let before = |callback, data| {
                qemu_plugin_register_vcpu_insn_exec_cb(instruction, callback, NO_REGISTERS, data);
            };
            let is_excused = program.is_powerpc
                && align::is_byte_reversed(*qemu_plugin_insn_data(instruction).cast());
            if options.align && program.code.contains(&address) && !is_excused {
                let (flags, accesses) = (NO_REGISTERS, LOADS_AND_STORES);
                qemu_plugin_register_vcpu_mem_cb(
                    instruction,
                    align::check,
                    flags,
                    accesses,
                    tagged,
                );
            }
            if options.count {
                if program.marks.contains_key(&address) {
                    before(spans::reach_mark, tagged);
                }
                // One by one, since a trap or an annulled delay slot can cut a block short.
                let counter = spans::EXECUTED.as_ptr();
                qemu_plugin_register_vcpu_insn_exec_inline(instruction, ADD_U64, counter, 1);
            }
            if options.profile.is_some() {
                let site = profile::site(address, || string(qemu_plugin_insn_disas(instruction)));
                before(profile::count, ptr::from_ref(site).cast_mut().cast());
            }
        }
    }
}

extern "C" fn finish(_id: u64, _data: *mut c_void) {
    if let Some(mut file) = OPTIONS.wait().profile.as_ref() {
        profile::write(&mut file).expect("writing the profile");
    }
}
