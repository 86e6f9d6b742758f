fn main() {
    let directory = env!("CARGO_MANIFEST_DIR");
    println!("cargo::rustc-link-arg=-T{directory}/link.ld");
    println!("cargo::rerun-if-changed=link.ld");
}
