/* The sandbox's executable, as data for ipcprof. */
        .section .rodata
        .globl  sandbox_image, sandbox_image_end
sandbox_image:
        .incbin SANDBOX_EXECUTABLE
sandbox_image_end:

        .section .note.GNU-stack, "", @progbits
