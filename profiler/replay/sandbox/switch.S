/* The sandbox's entry point, and the switch between its own code and the guest's. */
#include "profiler/replay/sandbox/protocol.h"

#include <asm/unistd.h>

#define STACK_BYTES 16384
#define CLEAN_FLAGS 2
#define ALL_REGISTERS rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15

        .text
        .globl  _start, enter_guest, leave_guest, return_from_signal

/* The stack that the kernel gave us may be where the target has its own. */
_start:
        lea     stack + STACK_BYTES(%rip), %rsp
        call    sandbox_main

enter_guest:
        .irp    name, rbx, rbp, r12, r13, r14, r15
        push    %\name
        .endr
        mov     %rsp, own_stack_pointer(%rip)
        pushq   %gs:CONTROL_FLAGS
        popfq
        .set    slot, 0
        .irp    name, ALL_REGISTERS
        mov     %gs:slot, %\name
        .set    slot, slot + 8
        .endr
        jmp     *%gs:CONTROL_RESUME

/* Returns from enter_guest. The vector registers stay loaded, since our code uses none. */
leave_guest:
        .set    slot, 0
        .irp    name, ALL_REGISTERS
        mov     %\name, %gs:slot
        .set    slot, slot + 8
        .endr
        mov     own_stack_pointer(%rip), %rsp
        pushfq
        popq    %gs:CONTROL_FLAGS
        pushq   $CLEAN_FLAGS
        popfq
        .irp    name, r15, r14, r13, r12, rbp, rbx
        pop     %\name
        .endr
        ret

return_from_signal:
        mov     $__NR_rt_sigreturn, %eax
        syscall

        .bss
        .balign 16
stack:  .skip   STACK_BYTES
own_stack_pointer:
        .skip   8

        .section .note.GNU-stack, "", @progbits
