/* Hooks into the sanitizers' runtimes. In a build without them, the weak symbols are null. */
#include "runtime.h"

int __lsan_do_recoverable_leak_check(void) WEAK;

int __sanitizer_get_ownership(const volatile void *block) WEAK;
size_t __asan_get_alloc_stack(const volatile void *block, void **frames, size_t room, int *thread) WEAK;

enum { MAX_BLOCKS = 1 << 20, SITE_BITS = 16, SITE_FRAMES = 6 };

bool pyfuzz_saw_undefined_behaviour;

static int32_t unfreed;
/* The blocks that this input has allocated. The leak check does not look into this mapping. */
static const volatile void **blocks;
static uint32_t block_count;
/* For each allocation stack, how many inputs have kept a block from it. All children share this. */
static struct site {
  uint32_t inputs, last_input;
} *sites;

/* Reports go to the channel, where the target's own output cannot bury or forge them. */
void __sanitizer_on_print(const char *text) {
  if (pyfuzz_is_child) pyfuzz_append_text(text);
  else if (!pyfuzz_channel && strstr(text, "runtime error: ")) pyfuzz_saw_undefined_behaviour = true;
}

static void on_death(void) {
  if (!pyfuzz_is_child) return;
  if (!pyfuzz_channel->verdict) pyfuzz_channel->verdict = STATUS_CRASH;
  syscall(SYS_exit_group, 1); /* TSan's own exit can wait for the other threads. */
}

static void on_malloc(const volatile void *block, size_t size) {
  (void)size;
  uint32_t index = __atomic_fetch_add(&block_count, 1, __ATOMIC_RELAXED);
  if (index < MAX_BLOCKS) blocks[index] = block;
  __atomic_fetch_add(&unfreed, 1, __ATOMIC_RELAXED);
}

static void on_free(const volatile void *block) {
  (void)block;
  __atomic_fetch_sub(&unfreed, 1, __ATOMIC_RELAXED);
}

void pyfuzz_hook_sanitizers(void) {
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(on_death);
  if (!__lsan_do_recoverable_leak_check) return;
  blocks = pyfuzz_map_guarded(MAX_BLOCKS * sizeof *blocks, MAP_PRIVATE, -1);
  sites = pyfuzz_map_guarded(sizeof *sites << SITE_BITS, MAP_SHARED, -1);
  __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

static struct site *site_of(const volatile void *block) {
  void *frames[SITE_FRAMES];
  uint64_t hash = 0;
  for (size_t depth = __asan_get_alloc_stack(block, frames, SITE_FRAMES, &(int){0}); depth--;)
    hash = (hash ^ hash >> 32 ^ (uintptr_t)frames[depth]) * 0x9E3779B97F4A7C15u;
  return &sites[hash >> (64 - SITE_BITS)];
}

/* True for the 1st, 4th, 16th... input that keeps a block from some allocation stack. A known
 * leak or a cache thus soon costs no checks, and a new stack gets one at once. */
static bool keeps_unusual_block(void) {
  if (!__asan_get_alloc_stack || block_count > MAX_BLOCKS) return true;
  uint32_t input = pyfuzz_channel->executed + 1;
  bool is_unusual = false;
  for (uint32_t index = 0; index < block_count; index++) {
    if (!__sanitizer_get_ownership(blocks[index])) continue;
    struct site *site = site_of(blocks[index]);
    if (site->last_input == input) continue;
    site->last_input = input;
    uint32_t count = ++site->inputs;
    is_unusual |= __builtin_popcount(count) == 1 && __builtin_ctz(count) % 2 == 0;
  }
  return is_unusual;
}

/* A pointer that the target left in a dead frame would hide its leak. */
__attribute__((noinline)) static void wipe_dead_frames(void) {
  char frames[4 * MIN_PAGE_BYTES];
  explicit_bzero(frames, sizeof frames);
}

bool pyfuzz_has_leaked(void) {
  wipe_dead_frames();
  return __lsan_do_recoverable_leak_check && __lsan_do_recoverable_leak_check();
}

/* Counting blocks is nearly free, and tells the engine which inputs are worth a real check:
 * 0 for one that kept no block, 1 for one that kept only usual blocks, and otherwise 2. */
void pyfuzz_account_for_leaks(void) {
  if (!__lsan_do_recoverable_leak_check || !pyfuzz_is_child) return;
  struct channel *channel = pyfuzz_channel;
  channel->unfreed[channel->cursor] = unfreed > 0 ? 1 + keeps_unusual_block() : 0;
  if (channel->check_leaks) pyfuzz_has_leaked();
  unfreed = block_count = 0;
}

/* The engine asks for these, since the variables that it sets would override them. */
#define REPORT(name)                                      \
  const char *name(void) WEAK;                            \
  if (name && name() && *name()) {                        \
    pyfuzz_append_text("==pyfuzz== " #name "\n");         \
    pyfuzz_append_text(name());                           \
    pyfuzz_append_text("\n==pyfuzz== end\n");             \
  }

void pyfuzz_report_default_options(void) {
  REPORT(__asan_default_options) REPORT(__asan_default_suppressions)
  REPORT(__lsan_default_options) REPORT(__lsan_default_suppressions)
  REPORT(__tsan_default_options) REPORT(__tsan_default_suppressions)
  REPORT(__ubsan_default_options) REPORT(__msan_default_options)
}
