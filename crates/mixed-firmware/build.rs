//! Compiles the C half, and chooses the board's linker script.

fn main() {
    let (compiler, flags, script) = match &*std::env::var("CARGO_CFG_TARGET_ARCH").unwrap() {
        "sparc" => ("sparc64", "-m32 -mcpu=leon3 -mno-v8plus", "leon3.ld"),
        "mips" => ("mips", "-mno-abicalls -msoft-float -G0", "malta.ld"),
        other => panic!("the image runs on LEON3 and Malta, not on {other}: see `ci/test c`"),
    };
    cc::Build::new()
        .compiler(format!("{compiler}-linux-gnu-gcc"))
        .archiver(format!("{compiler}-linux-gnu-ar"))
        .no_default_flags(true)
        .flags(flags.split(' '))
        .flags([
            "-O2",
            "-ffreestanding",
            "-fno-pic",
            "-Wall",
            "-Wextra",
            "-Werror",
        ])
        .include("../tagzone-c/include")
        .file("src/driver.c")
        .compile("driver");
    println!("cargo::rerun-if-changed=src/driver.c");
    println!("cargo::rerun-if-changed=../tagzone-c/include");
    println!("cargo::rustc-link-arg=-T{script}");
}
