#include "textflag.h"

// func Lines(addresses []Address)
TEXT ·Lines(SB), NOSPLIT, $0-24
	MOVQ addresses_base+0(FP), AX
	MOVQ addresses_len+8(FP), BX
	LEAQ (AX)(BX*8), BX
	JMP  check

next:
	MOVQ       (AX), CX
	PREFETCHT0 (CX)
	ADDQ       $8, AX

check:
	CMPQ AX, BX
	JCS  next
	RET

// func span(from Address, bytes uintptr)
TEXT ·span(SB), NOSPLIT, $0-16
	MOVQ from+0(FP), AX
	MOVQ bytes+8(FP), BX
	ADDQ AX, BX
	ANDQ $-64, AX
	JMP  check

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX

check:
	CMPQ AX, BX
	JCS  next
	RET
