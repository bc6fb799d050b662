/* Hooks into the sanitizers' runtimes. In a build without them, the weak symbols are null. */
#include "runtime.h"

int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *)) WEAK;
int __lsan_do_recoverable_leak_check(void) WEAK;

static int32_t unfreed;

/* Reports go to the channel, where the target's own output cannot bury or forge them. */
void __sanitizer_on_print(const char *text) {
  if (pyfuzz_is_child) pyfuzz_append_text(text);
}

static void on_death(void) {
  if (!pyfuzz_is_child) return;
  if (!pyfuzz_channel->verdict) pyfuzz_channel->verdict = STATUS_CRASH;
  syscall(SYS_exit_group, 1); /* TSan's own exit can wait for the other threads. */
}

static void on_malloc(const volatile void *block, size_t size) {
  (void)block, (void)size;
  __atomic_fetch_add(&unfreed, 1, __ATOMIC_RELAXED);
}

static void on_free(const volatile void *block) {
  (void)block;
  __atomic_fetch_sub(&unfreed, 1, __ATOMIC_RELAXED);
}

void pyfuzz_hook_sanitizers(void) {
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(on_death);
  if (__lsan_do_recoverable_leak_check)
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

/* A pointer that the target left in a dead frame would hide its leak. */
__attribute__((noinline)) static void wipe_dead_frames(void) {
  char frames[4 * PAGE_BYTES];
  explicit_bzero(frames, sizeof frames);
}

/* Counting blocks is nearly free, and tells the engine which inputs are worth a real check. */
void pyfuzz_account_for_leaks(void) {
  if (!__lsan_do_recoverable_leak_check || !pyfuzz_is_child) return;
  struct channel *channel = pyfuzz_channel;
  channel->unfreed[channel->cursor] = unfreed;
  if (channel->check_leaks) {
    wipe_dead_frames();
    __lsan_do_recoverable_leak_check();
  }
  unfreed = 0;
}
