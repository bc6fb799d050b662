/* Listing a directory of scratch: its own entries, and then those of its original. */
#include "overlay.h"

#include <dirent.h>
#include <glob.h>

enum { MAX_LISTINGS = 256 };

/* Each directory whose own entries have all been read, with its original. */
static struct listing {
  DIR *copy, *original;
} listings[MAX_LISTINGS];

static long call(function *real, const void *argument) { return real((long)argument, 0, 0, 0, 0, 0); }

static struct listing *listing_of(DIR *copy) {
  for (struct listing *each = listings; each < listings + MAX_LISTINGS; each++)
    if (each->copy == copy) return each;
  return NULL;
}

static struct listing *open_original(DIR *copy) {
  char path[MAX_PATH];
  if (!find_original(dirfd(copy), ".", path) || is_removed(path) || !append(path, "/")) return NULL;
  for (struct listing *each = listings; each < listings + MAX_LISTINGS; each++)
    if (__sync_bool_compare_and_swap(&each->copy, NULL, copy))
      return each->original = (DIR *)call(REAL(opendir), path), each;
  return NULL;
}

static bool is_hidden(DIR *copy, const char *name) {
  char path[MAX_PATH];
  if (!syscall(SYS_newfstatat, dirfd(copy), name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW)) return true;
  return !find_original(dirfd(copy), name, path) || is_removed(path);
}

static struct dirent *next_entry(DIR *copy) {
  struct listing *listing = listing_of(copy);
  struct dirent *entry = NULL;
  while (!listing && (entry = (struct dirent *)call(REAL(readdir), copy)))
    if (!after_prefix(entry->d_name, ".pyfuzz")) return entry;
  int saved_errno = errno;
  listing = listing ? listing : open_original(copy);
  while (listing && listing->original &&
         (entry = (struct dirent *)call(REAL(readdir), listing->original)) &&
         is_hidden(copy, entry->d_name))
    continue;
  errno = saved_errno;
  return entry;
}

static void forget(DIR *copy) {
  struct listing *listing = copy ? listing_of(copy) : NULL;
  if (listing && listing->original) call(REAL(closedir), listing->original);
  if (listing) __atomic_store_n(&listing->copy, listing->original = NULL, __ATOMIC_RELEASE);
}

#define LISTS(name)                                   \
  REPLACE(name) {                                     \
    return (long)next_entry((DIR *)a);                \
  }
LISTS(readdir)
LISTS(readdir64)

REPLACE(closedir) { return forget((DIR *)a), CALL_REAL(closedir); }
REPLACE(rewinddir) { return forget((DIR *)a), CALL_REAL(rewinddir); }

/* libc lists by itself here. It gives only names, so it may be given the original. */
#define SCANS(name)                                                                       \
  REPLACE(name) {                                                                         \
    char buffer[MAX_PATH];                                                                \
    if (find_original(AT_FDCWD, (char *)a, buffer) && !is_removed(buffer) &&              \
        append(buffer, "/") && !syscall(SYS_faccessat, AT_FDCWD, buffer, R_OK))           \
      a = (long)buffer;                                                                   \
    else                                                                                  \
      a = (long)redirect(AT_FDCWD, (char *)a, INSPECT, buffer);                           \
    return CALL_REAL(name);                                                               \
  }
SCANS(scandir)
SCANS(scandir64)

function replaced_opendir __asm__("opendir"), replaced_stat __asm__("stat"), replaced_lstat __asm__("lstat");

static long match(function *real, WORDS) {
  glob_t *found = (glob_t *)d;
  if (!(b & GLOB_ALTDIRFUNC)) {
    found->gl_opendir = (void *)replaced_opendir, found->gl_readdir = (void *)next_entry;
    found->gl_closedir = (void *)replaced_closedir;
    found->gl_stat = (void *)replaced_stat, found->gl_lstat = (void *)replaced_lstat;
  }
  return real(a, b | GLOB_ALTDIRFUNC, c, d, e, f);
}

REPLACE(glob) { return match(REAL(glob), a, b, c, d, e, f); }
REPLACE(glob64) { return match(REAL(glob64), a, b, c, d, e, f); }
