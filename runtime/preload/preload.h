/* What the two preloaded libraries share. They stand between the target and libc.
 *
 * They call no function that a sanitizer intercepts, since it would take their memory for
 * uninitialised. So they make system calls directly, and have their own string functions. */
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All the functions that are replaced take and return integers or pointers, so one type fits. */
#define WORDS long a, long b, long c, long d, long e, long f
typedef long function(long, long, long, long, long, long);

/* Begins the definition of a function that takes libc's place. */
#define REPLACE(name)                                                                     \
  __attribute__((visibility("default"))) long replaced_##name(WORDS) __asm__(#name);      \
  long replaced_##name(WORDS)

struct real {
  const char *name;
  function *function;
};

#define REAL(name)                                                                       \
  ({                                                                                     \
    static struct real real __attribute__((section("reals"), used)) = {#name, NULL};     \
    real.function ? real.function : (real.function = (function *)dlsym(RTLD_NEXT, #name)); \
  })
#define CALL_REAL(name) REAL(name)(a, b, c, d, e, f)

/* Once, or else each child would look them up again. */
static inline void find_real_functions(void) {
  __attribute__((visibility("hidden"))) extern struct real __start_reals[], __stop_reals[];
  for (struct real *each = __start_reals; each < __stop_reals; each++)
    each->function = (function *)dlsym(RTLD_NEXT, each->name);
  dlerror(); /* Not every libc has them all. */
}

static inline size_t length_of(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

/* What follows the prefix, or null if the text does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

static inline bool are_equal(const char *one, const char *other) {
  const char *rest = after_prefix(one, other);
  return rest && !*rest;
}

static inline void copy_bytes(void *to, const void *from, size_t count) {
  for (size_t index = 0; index < count; index++) ((char *)to)[index] = ((const char *)from)[index];
}

/* The text stays where the kernel put it, even if the target clears its environment. */
static inline const char *setting(const char *name_and_equals) {
  for (char **each = environ; each && *each; each++)
    if (after_prefix(*each, name_and_equals)) return after_prefix(*each, name_and_equals);
  return "";
}
