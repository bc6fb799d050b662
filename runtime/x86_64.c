/* All that the runtime knows about the processor. */
#include "runtime.h"

#include <immintrin.h>
#include <ucontext.h>

/* A byte shuffle works within each 16-byte lane, so each lane needs a copy of the table. */
#define FOUR_TIMES(list) list, list, list, list
_Alignas(CHUNK_BYTES) static const uint8_t low_buckets[] = {FOUR_TIMES(LOW_NIBBLE_BUCKETS)};
_Alignas(CHUNK_BYTES) static const uint8_t high_buckets[] = {FOUR_TIMES(HIGH_NIBBLE_BUCKETS)};

static inline uint64_t mix(uint64_t taken, uint64_t number) {
  __uint128_t product = (__uint128_t)taken * ((2 * number + 1) * 0x9E3779B97F4A7C15u);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

typedef uint8_t eight_bytes __attribute__((vector_size(8)));
typedef uint32_t eight_numbers __attribute__((vector_size(32), aligned(4)));

/* For each byte, the places of its set bits, and how many there are. */
static eight_bytes bit_places[256];
static uint8_t bit_counts[256];

#define NAMED(name) name##_avx512
#define TARGET "avx512bw,popcnt"
#define VECTOR __m512i
#define INTRINSIC(name) _mm512_##name
#define NONZERO(v) _mm512_test_epi8_mask(v, v)
#include "scan.h"

#define NAMED(name) name##_avx2
#define TARGET "avx2,popcnt"
#define VECTOR __m256i
#define INTRINSIC(name) _mm256_##name
#define NONZERO(v) (uint32_t) ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(v, (VECTOR){0}))
#include "scan.h"

#define NAMED(name) name##_ssse3
#define TARGET "ssse3"
#define VECTOR __m128i
#define INTRINSIC(name) _mm_##name
#define NONZERO(v) (uint16_t) ~_mm_movemask_epi8(_mm_cmpeq_epi8(v, (VECTOR){0}))
#include "scan.h"

scan_function *pyfuzz_widest_scan(void) {
  for (int byte = 0; byte < 256; byte++)
    for (int bit = 0; bit < 8; bit++)
      if (byte >> bit & 1) bit_places[byte][bit_counts[byte]++] = bit;
  __builtin_cpu_init();
  /* Processors before those with VBMI2 slow down for all code when they meet 512-bit vectors. */
  if (__builtin_cpu_supports("avx512vbmi2")) return scan_avx512;
  return __builtin_cpu_supports("avx2") ? scan_avx2 : scan_ssse3;
}

#define REGISTERS(context) (((ucontext_t *)(context))->uc_mcontext.gregs)

uintptr_t pyfuzz_stack_pointer(const void *context) { return REGISTERS(context)[REG_RSP]; }
uintptr_t pyfuzz_program_counter(const void *context) { return REGISTERS(context)[REG_RIP]; }
bool pyfuzz_is_write_fault(const void *context) { return REGISTERS(context)[REG_ERR] & 2; }

/* After a call to a wild address, steps back into the caller, from where a stack can be read. */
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

/* A signal handler runs with default floating-point modes, and a jump out of it keeps those. */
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
