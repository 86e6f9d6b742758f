//! Stands in for `alloc`, and for as much of `core` as a program needs, so that no target must be installed.

#![feature(no_core, lang_items, rustc_attrs, decl_macro)]
#![no_core]

#[lang = "pointee_sized"]
pub trait PointeeSized {}
#[lang = "meta_sized"]
pub trait MetaSized: PointeeSized {}
#[lang = "sized"]
pub trait Sized: MetaSized {}
#[lang = "copy"]
pub trait Copy {}
#[lang = "drop_in_place"]
fn drop_in_place<T>(_: *mut T) {}

#[rustc_builtin_macro]
pub macro global_asm() {}

unsafe extern "C" {
    /// Writes its return address to standard output, and exits.
    safe fn probe();
    pub safe fn elsewhere();
}

#[inline(always)]
pub fn allocate() {
    probe();
}
