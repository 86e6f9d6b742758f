//! Chooses the board's linker scripts.

use std::env;

fn main() {
    let has = |feature| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    let scripts: &[&str] = match &*env::var("CARGO_CFG_TARGET_ARCH").unwrap() {
        "sparc" => &["leon3.ld", "leon3-banks.ld"],
        "arm" if has("ENLARGED") => &["microbit-enlarged.ld", "link.x"],
        "arm" => &["microbit.ld", "link.x"],
        "riscv64" => &["riscv.ld", "link.x"],
        "mips" => &["malta.ld"],
        "powerpc" => &["e500.ld"],
        other => panic!("no board has a {other} CPU: build with `ci/test firmware`"),
    };
    for directory in ["memory", "../leon3-starter/leon3.ld"] {
        println!("cargo::rerun-if-changed={directory}");
    }
    for directory in ["memory", "../leon3-starter"] {
        let root = env!("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-search={root}/{directory}");
    }
    for script in scripts.iter().chain(has("DEFMT").then_some(&"defmt.x")) {
        println!("cargo::rustc-link-arg=-T{script}");
    }
}
