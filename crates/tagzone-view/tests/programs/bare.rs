//! Reports one real return address under QEMU's user mode.

#![feature(no_core, asm_experimental_arch)]
#![no_core]
#![no_main]

#[inline(never)]
fn guilty() {
    alloc::elsewhere();
    alloc::allocate(); // the call site
    alloc::elsewhere();
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    guilty();
    alloc::elsewhere();
}

#[cfg(target_arch = "x86_64")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: ret",
    "probe: mov edi, 1; mov rsi, rsp; mov edx, 8; mov eax, 1; syscall",
    "xor edi, edi; mov eax, 60; syscall",
);
#[cfg(target_arch = "sparc")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: retl; nop",
    "probe: st %o7, [%sp + 64]; mov 1, %o0; add %sp, 64, %o1; mov 4, %o2; mov 4, %g1; ta 0x10",
    "mov 0, %o0; mov 1, %g1; ta 0x10",
);
#[cfg(target_arch = "sparc64")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: retl; nop",
    "probe: add %sp, 2175, %o1; stx %o7, [%o1]; mov 1, %o0; mov 8, %o2; mov 4, %g1; ta 0x6d",
    "mov 0, %o0; mov 1, %g1; ta 0x6d",
);
#[cfg(target_arch = "mips")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: jr $ra; nop",
    "probe: sw $ra, 0($sp); li $4, 1; move $5, $sp; li $6, 4; li $2, 4004; syscall",
    "li $4, 0; li $2, 4001; syscall",
);
#[cfg(target_arch = "powerpc")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: blr",
    "probe: mflr 0; stw 0, 0(1); li 3, 1; mr 4, 1; li 5, 4; li 0, 4; sc",
    "li 3, 0; li 0, 1; sc",
);
#[cfg(target_arch = "arm")]
alloc::global_asm!(
    ".globl probe, elsewhere; .thumb_func; elsewhere: bx lr",
    ".thumb_func; probe: push {{lr}}; movs r0, 1; mov r1, sp; movs r2, 4; movs r7, 4; svc 0",
    "movs r0, 0; movs r7, 1; svc 0",
);
#[cfg(target_arch = "riscv64")]
alloc::global_asm!(
    ".globl probe, elsewhere; elsewhere: ret",
    "probe: sd ra, 0(sp); li a0, 1; mv a1, sp; li a2, 8; li a7, 64; ecall",
    "li a0, 0; li a7, 93; ecall",
);
