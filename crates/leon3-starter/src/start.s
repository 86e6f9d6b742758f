! Start-up and traps. They call main(), interrupt(level) and unexpected_trap(type, address).
! An indented instruction is in the delay slot of the one before.

.set WINDOWS, 8
.set PSR_TRAPS, 0x20
.set PSR_SUPERVISOR, 0x80
.set PSR_LEVEL, 0xf00
.set PSR_FPU, 0x1000

! A write to a state register may take three more instructions.
.macro write value, register
    wr \value, \register
    nop
    nop
    nop
.endm

.macro vectors count, handler
    .rept \count
    rd %psr, %l0
    ba \handler
     rd %tbr, %l3
    nop
    .endr
.endm

! Turns the mask of invalid windows right by this many places.
.macro rotated_mask places, result
    rd %wim, %l5
    srl %l5, \places, \result
    sll %l5, WINDOWS - (\places), %l5
    or %l5, \result, \result
.endm

! From the invalid window: stores the oldest window, which becomes the invalid one.
.macro spill
    mov %g1, %l7
    rotated_mask 1, %g1
    save
    write %g1, %wim
    std %l0, [%sp]
    std %l2, [%sp + 8]
    std %l4, [%sp + 16]
    std %l6, [%sp + 24]
    std %i0, [%sp + 32]
    std %i2, [%sp + 40]
    std %i4, [%sp + 48]
    std %i6, [%sp + 56]
    restore
    mov %l7, %g1
.endm

! Loads the invalid window, which is this many above the current one.
.macro fill distance
    rotated_mask WINDOWS-1, %l7
    write %l7, %wim
    .rept \distance
    restore
    .endr
    ldd [%sp], %l0
    ldd [%sp + 8], %l2
    ldd [%sp + 16], %l4
    ldd [%sp + 24], %l6
    ldd [%sp + 32], %i0
    ldd [%sp + 40], %i2
    ldd [%sp + 48], %i4
    ldd [%sp + 56], %i6
    .rept \distance
    save
    .endr
.endm

.section .text.traps, "ax"
.balign 4096
.global trap_table
trap_table:
    vectors 1, .Lreset
    vectors 4, .Lunexpected
    vectors 1, .Lwindow_overflow
    vectors 1, .Lwindow_underflow
    vectors 10, .Lunexpected
    vectors 15, .Linterrupt
    vectors 224, .Lunexpected

.Lreset:
    set trap_table, %g1
    write %g1, %tbr
    set bss_start, %g1
    set bss_end, %g2
1:  cmp %g1, %g2
    bgeu 2f
     nop
    st %g0, [%g1]
    ba 1b
     add %g1, 4, %g1
2:  set main, %g4
    set PSR_SUPERVISOR | PSR_FPU, %g5
    ba .Lcall_afresh
     nop

.Lunexpected:
    srl %l3, 4, %g2
    and %g2, 0xff, %g2
    mov %l1, %g3
    set unexpected_trap, %g4
    set PSR_SUPERVISOR | PSR_LEVEL, %g5

! Calls %g4(%g2, %g3) on an empty stack, with the status %g5 and traps on.
.Lcall_afresh:
    write %g5, %psr
    write 2, %wim
    ! A null frame pointer ends a backtrace.
    mov 0, %fp
    set stack_top - 96, %sp
    or %g5, PSR_TRAPS, %g5
    write %g5, %psr
    mov %g2, %o0
    call %g4
     mov %g3, %o1

.Lwindow_overflow:
    spill
    jmp %l1
     rett %l2

.Lwindow_underflow:
    fill 2
    jmp %l1
     rett %l2

.Linterrupt:
    ! The trap may have landed in the invalid window. A shift reads only PSR's window pointer.
    rd %wim, %l4
    srl %l4, %l0, %l4
    andcc %l4, 1, %g0
    be 1f
     nop
    spill
1:  sub %fp, 128, %sp
    rd %y, %l4
    st %l4, [%sp + 96]
    st %g1, [%sp + 100]
    std %g2, [%sp + 104]
    std %g4, [%sp + 112]
    std %g6, [%sp + 120]
    ! A backtrace then shows the interrupted instruction as the caller.
    mov %i7, %l6
    mov %l1, %i7

    ! Interrupts do not nest. The FPU's registers are not saved, so using it here traps.
    set PSR_FPU, %l4
    andn %l0, %l4, %l4
    or %l4, PSR_LEVEL, %l4
    write %l4, %psr
    or %l4, PSR_TRAPS, %l5
    write %l5, %psr
    srl %l3, 4, %o0
    call interrupt
     and %o0, 15, %o0
    write %l4, %psr

    mov %l6, %i7
    ld [%sp + 96], %l4
    write %l4, %y
    ld [%sp + 100], %g1
    ldd [%sp + 104], %g2
    ldd [%sp + 112], %g4
    ldd [%sp + 120], %g6
    ! The interrupted window may have been stored meanwhile.
    rotated_mask 1, %l4
    srl %l4, %l0, %l4
    andcc %l4, 1, %g0
    be 2f
     nop
    fill 1
2:  write %l0, %psr
    jmp %l1
     rett %l2

! Stops the core, by trap %o0 with traps off. QEMU exits with 0 for trap 0, and aborts for others.
.global halt
halt:
    ! The write also changes the window.
    mov %o0, %g1
    write PSR_SUPERVISOR | PSR_LEVEL, %psr
    ta %g1
