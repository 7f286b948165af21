/* Embeds FILE as a `struct embedded` named SYMBOL. */
    .section .rodata.SYMBOL, "a"
    .balign 8
    .globl SYMBOL
SYMBOL:
    .quad 2f - 1f
1:  .incbin FILE
2:  .byte 0
    .section .note.GNU-stack, "", %progbits
