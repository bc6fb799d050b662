/* x86-64. */
#include "../runtime.h"

#include <immintrin.h>
#include <ucontext.h>

#define LOOKUP INTRINSIC(shuffle_epi8)
#define PACK INTRINSIC(packs_epi16)
#define LARGER INTRINSIC(max_epu8)
#define SUMS(v) INTRINSIC(sad_epu8)(v, (VECTOR){0})

#define NAMED(name) name##_avx512
#define TARGET "avx512bw,popcnt"
#define VECTOR __m512i
#define INTRINSIC(name) _mm512_##name
#define NONZERO(v) _mm512_test_epi8_mask(v, v)
#include "scan.h"
#undef INTRINSIC

#define NAMED(name) name##_avx2
#define TARGET "avx2,popcnt"
#define VECTOR __m256i
#define INTRINSIC(name) _mm256_##name
#define NONZERO(v) (uint32_t) ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(v, (VECTOR){0}))
#include "scan.h"
#undef INTRINSIC

#define NAMED(name) name##_ssse3
#define TARGET "ssse3"
#define VECTOR __m128i
#define INTRINSIC(name) _mm_##name
#define NONZERO(v) (uint16_t) ~_mm_movemask_epi8(_mm_cmpeq_epi8(v, (VECTOR){0}))
#include "scan.h"
#undef INTRINSIC

scan_function *pyfuzz_widest_scan(void) {
  prepare_scan();
  __builtin_cpu_init();
  /* Processors before those with VBMI2 slow down for all code when they meet 512-bit vectors. */
  if (__builtin_cpu_supports("avx512vbmi2")) return scan_avx512;
  return __builtin_cpu_supports("avx2") ? scan_avx2 : scan_ssse3;
}

#define REGISTERS(context) (((ucontext_t *)(context))->uc_mcontext.gregs)

uintptr_t pyfuzz_stack_pointer(const void *context) { return REGISTERS(context)[REG_RSP]; }
uintptr_t pyfuzz_program_counter(const void *context) { return REGISTERS(context)[REG_RIP]; }
bool pyfuzz_is_write_fault(const void *context) { return REGISTERS(context)[REG_ERR] & 2; }

int pyfuzz_signal_meant(int signal, const void *context) { return (void)context, signal; }

void pyfuzz_undo_call(void *context) {
  greg_t *registers = REGISTERS(context);
  registers[REG_RIP] = *(greg_t *)registers[REG_RSP] - 1;
  registers[REG_RSP] += sizeof(greg_t);
}

__asm__(".pushsection .text\n"
        ".globl pyfuzz_syscall, pyfuzz_syscall_site\n"
        "pyfuzz_syscall:\n"
        "  .cfi_startproc\n"
        "  mov %rdi, %rax\n"
        "  mov (%rsi), %rdi\n"
        "  mov 16(%rsi), %rdx\n"
        "  mov 24(%rsi), %r10\n"
        "  mov 32(%rsi), %r8\n"
        "  mov 40(%rsi), %r9\n"
        "  mov 8(%rsi), %rsi\n"
        "  syscall\n"
        "pyfuzz_syscall_site:\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".globl pyfuzz_run_on_stack\n"
        "pyfuzz_run_on_stack:\n"
        "  mov %rsi, %rsp\n"
        "  call *%rdi\n"
        ".popsection");

void pyfuzz_syscall_arguments(const void *context, long arguments[6]) {
  static const int places[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
  for (int index = 0; index < 6; index++) arguments[index] = REGISTERS(context)[places[index]];
}

void pyfuzz_set_syscall_result(void *context, long result) { REGISTERS(context)[REG_RAX] = result; }

void pyfuzz_repeat_syscall(void *context, long number) {
  enum { SYSCALL_BYTES = 2 };
  REGISTERS(context)[REG_RIP] -= SYSCALL_BYTES;
  REGISTERS(context)[REG_RAX] = number;
}

uint64_t pyfuzz_float_modes(void) {
  uint16_t x87;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return (uint64_t)x87 << 32 | _mm_getcsr();
}

void pyfuzz_set_float_modes(uint64_t modes) {
  uint16_t x87 = modes >> 32;
  __asm__ volatile("fldcw %0" : : "m"(x87));
  _mm_setcsr(modes);
}
