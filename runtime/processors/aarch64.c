/* 64-bit ARM. */
#include "../runtime.h"

#include <arm_neon.h>
#include <ucontext.h>

enum { INSTRUCTION_BYTES = 4, LINK_REGISTER = 30 };

/* NEON has no instruction that gathers a bit from each byte. */
static inline uint16_t nonzero(uint8x16_t bytes) {
  const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  uint8x16_t bits = vtstq_u8(bytes, bytes) & places;
  return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
}

#define ON_BYTES(operation, a, b) (VECTOR) operation((uint8x16_t)(a), (uint8x16_t)(b))
#define NAMED(name) name##_neon
#define TARGET "neon"
#define VECTOR uint64x2_t
#define NONZERO(v) nonzero((uint8x16_t)(v))
#define LOOKUP(table, v) ON_BYTES(vqtbl1q_u8, table, v)
#define PACK(a, b) ON_BYTES(vpmaxq_u8, a, b)
#define LARGER(a, b) ON_BYTES(vmaxq_u8, a, b)
#define SUMS(v) vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)(v))))
#include "scan.h"

scan_function *pyfuzz_widest_scan(void) {
  prepare_scan();
  return scan_neon;
}

#define STATE(context) (((ucontext_t *)(context))->uc_mcontext)

uintptr_t pyfuzz_stack_pointer(const void *context) { return STATE(context).sp; }
uintptr_t pyfuzz_program_counter(const void *context) { return STATE(context).pc; }

/* The fault's syndrome is in one of the records that follow the registers. */
bool pyfuzz_is_write_fault(const void *context) {
  enum { CLASS_SHIFT = 26, CLASS_MASK = 0x3F, DATA_ABORT = 0x24, WRITES = 1 << 6 };
  for (const uint8_t *at = STATE(context).__reserved;;) {
    const struct esr_context *record = (const void *)at;
    if (!record->head.size) return false;
    if (record->head.magic == ESR_MAGIC)
      return (record->esr >> CLASS_SHIFT & CLASS_MASK) == DATA_ABORT && record->esr & WRITES;
    at += record->head.size;
  }
}

int pyfuzz_signal_meant(int signal, const void *context) {
  const uint32_t division_trap = 0xD4200000 | 0x5503 << 5; /* brk #0x5503 */
  return signal == SIGTRAP && *(const uint32_t *)STATE(context).pc == division_trap ? SIGFPE : signal;
}

void pyfuzz_undo_call(void *context) {
  STATE(context).pc = STATE(context).regs[LINK_REGISTER] - INSTRUCTION_BYTES;
}

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl pyfuzz_syscall, pyfuzz_syscall_site\n"
        "pyfuzz_syscall:\n"
        "  .cfi_startproc\n"
        "  mov x8, x0\n"
        "  ldp x4, x5, [x1, 32]\n"
        "  ldp x2, x3, [x1, 16]\n"
        "  ldp x0, x1, [x1]\n"
        "  svc 0\n"
        "pyfuzz_syscall_site:\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".globl pyfuzz_run_on_stack\n"
        "pyfuzz_run_on_stack:\n"
        "  mov sp, x1\n"
        "  blr x0\n"
        ".popsection");

void pyfuzz_syscall_arguments(const void *context, long arguments[6]) {
  for (int index = 0; index < 6; index++) arguments[index] = STATE(context).regs[index];
}

void pyfuzz_set_syscall_result(void *context, long result) { STATE(context).regs[0] = result; }

void pyfuzz_repeat_syscall(void *context, long number) {
  STATE(context).pc -= INSTRUCTION_BYTES;
  STATE(context).regs[8] = number;
}

uint64_t pyfuzz_float_modes(void) {
  return __builtin_arm_rsr64("fpcr") << 32 | __builtin_arm_rsr64("fpsr");
}

void pyfuzz_set_float_modes(uint64_t modes) {
  __builtin_arm_wsr64("fpcr", modes >> 32);
  __builtin_arm_wsr64("fpsr", (uint32_t)modes);
}
