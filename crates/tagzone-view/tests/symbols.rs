//! `--elf`, on return addresses that real programs report. All but the host's run under QEMU.

mod common;

use std::path::Path;
use std::process::Command;

use common::{BEGIN, column, output_of, report, snapshot, view};
use serde_json::{Value, json};

fn rustc(source: &str, folder: &Path, flags: &str) {
    let mut rustc = Command::new("rustc");
    rustc
        .env("RUSTC_BOOTSTRAP", "1")
        .args(["--edition=2024", "--out-dir"])
        .arg(folder)
        .arg("-L")
        .arg(folder);
    output_of(
        rustc
            .arg(format!("tests/programs/{source}.rs"))
            .args(flags.split_whitespace()),
    );
}

fn log_of(bits: usize, bias: &str, stacks: &[String]) -> String {
    let blocks = stacks
        .iter()
        .enumerate()
        .map(|(n, stack)| format!("l,{n}00,100,0,{},0,,0,0,0,{stack}", 9 - n));
    snapshot(
        [format!("begin,1,{bits:x},{bias},,0,,request")]
            .into_iter()
            .chain(blocks),
    )
}

fn sites(elf: &Path, arguments: &[&str], log: &str) -> Value {
    report(
        &[&["--elf", elf.to_str().unwrap()], arguments].concat(),
        log,
    )["by_site"]
        .take()
}

fn finds_the_call(target: &str, qemu: &str, big_endian: bool, link: &str) {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("--target={target} -O -g -Cpanic=abort -Crelocation-model=static");
    rustc(
        "alloc",
        folder.path(),
        &format!("{flags} --crate-type=rlib"),
    );
    let alloc = folder.path().join("liballoc.rlib");
    rustc(
        "bare",
        folder.path(),
        &format!(
            "{flags} {link} -Clink-arg=-e_start --extern=alloc={}",
            alloc.display()
        ),
    );
    let elf = folder.path().join("bare");
    let mut address = output_of(Command::new(format!("qemu-{qemu}")).arg(&elf));
    if !big_endian {
        address.reverse();
    }
    let hex: String = address.iter().map(|byte| format!("{byte:02x}")).collect();
    let site = sites(&elf, &[], &log_of(address.len() * 8, "0", &[hex]))[0].take();
    let line = include_str!("programs/bare.rs")
        .lines()
        .position(|line| line.contains("// the call site"));
    assert_eq!(
        (&site["function"], &site["line"]),
        (&json!("bare::guilty"), &json!(line.unwrap() + 1))
    );
    assert!(site["file"].as_str().unwrap().ends_with("programs/bare.rs"));
}

const LLD: &str = "-Clinker=rust-lld -Clinker-flavor=ld.lld";
const SPARC_LD: &str = "-Clinker=sparc64-linux-gnu-ld -Clinker-flavor=ld";

#[test]
fn sparc() {
    finds_the_call(
        "sparc-unknown-none-elf",
        "sparc",
        true,
        &format!("{SPARC_LD} -Clink-arg=-melf32_sparc"),
    );
}

#[test]
fn sparc64() {
    finds_the_call("sparc64-unknown-linux-gnu", "sparc64", true, SPARC_LD);
}

#[test]
fn mips() {
    finds_the_call("mips-mti-none-elf", "mips", true, LLD);
}

#[test]
fn powerpc() {
    finds_the_call("powerpc-unknown-linux-gnu", "ppc", true, LLD);
}

#[test]
fn thumb() {
    finds_the_call("thumbv6m-none-eabi", "arm", false, LLD);
}

#[test]
fn riscv() {
    finds_the_call("riscv64imac-unknown-none-elf", "riscv64", false, LLD);
}

#[test]
fn x86_64() {
    finds_the_call("x86_64-unknown-none", "x86_64", false, LLD);
}

/// The log of the hosted program, built with these flags, with stacks cut to `depth` addresses.
fn hosted(folder: &Path, flags: &str, depth: usize) -> String {
    rustc("hosted", folder, flags);
    let printed = String::from_utf8(output_of(&mut Command::new(folder.join("hosted")))).unwrap();
    let lines: Vec<&str> = printed.lines().collect();
    assert_ne!(lines[0], "0");
    let cut = |stack: &&str| stack.split('+').take(depth).collect::<Vec<_>>().join("+");
    let stacks: Vec<String> = lines[1..].iter().map(cut).collect();
    log_of(usize::BITS as usize, lines[0], &stacks)
}

#[test]
fn the_standard_library_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, inlined) in [
        ("-g", "hosted::formats"),
        ("-g -O", "hosted::formats"),
        ("-g -O -Csymbol-mangling-version=v0", "hosted::formats"),
        ("-O -Cdebuginfo=line-tables-only", "formats"),
        ("-O -Cstrip=debuginfo", "hosted::main"),
    ] {
        let log = hosted(folder.path(), flags, usize::MAX);
        let functions = column(&sites(&folder.path().join("hosted"), &[], &log), "function");
        assert_eq!(
            functions,
            json!(["hosted::pushes", inlined, "hosted::hashes"]),
            "{flags}"
        );
    }
}

#[test]
fn wrappers_are_skipped_and_the_wrong_file_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let log = hosted(folder.path(), "-g", usize::MAX);
    let elf = folder.path().join("hosted");
    assert_eq!(
        sites(&elf, &["--skip", "hosted::push"], &log)[0]["function"],
        "hosted::main"
    );
    let with_elf = |log| view(&["report", "--elf", elf.to_str().unwrap()], log);
    assert!(
        with_elf(snapshot([BEGIN]))
            .errors
            .contains("32-bit program, but the ELF file is 64-bit")
    );
    let foreign = with_elf(log_of(64, "0", &["7000000000".into()]));
    assert!(foreign.errors.contains("1 of 1 call stacks") && foreign.out.contains("0x7000000000"));
}

#[test]
fn a_stack_that_ends_in_the_library_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let log = hosted(folder.path(), "-g", 2);
    let site = sites(&folder.path().join("hosted"), &[], &log)[0]["site"].take();
    assert!(
        site.as_str()
            .unwrap()
            .starts_with("a caller of <alloc::raw_vec::"),
        "{site}"
    );
}
