/* libc's functions that take a path. Each asks the overlay which path to use instead. */
#include "overlay.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define HERE AT_FDCWD
#define REDIRECT(directory, path, intent)  \
  char path##_buffer[MAX_PATH];            \
  path = (long)redirect(directory, (const char *)path, intent, path##_buffer)

#define TAKES_PATH(name, directory, path, intent) \
  REPLACE(name) {                                 \
    REDIRECT(directory, path, intent);            \
    return CALL_REAL(name);                       \
  }
#define WITH_64(define, name, ...) define(name, __VA_ARGS__) define(name##64, __VA_ARGS__)

/* The second path is a new name for the first. */
#define TAKES_TWO(name, directory, path, intent, new_directory, new_path) \
  REPLACE(name) {                                                         \
    REDIRECT(directory, path, intent);                                    \
    REDIRECT(new_directory, new_path, CREATE);                            \
    return CALL_REAL(name);                                               \
  }

/* These write the name that they choose into their argument. */
#define TAKES_TEMPLATE(name, path)                    \
  REPLACE(name) {                                     \
    char *template = (char *)path;                    \
    REDIRECT(HERE, path, CREATE);                     \
    long result = CALL_REAL(name);                    \
    copy_last_name(template, (const char *)path);     \
    return result;                                    \
  }

__attribute__((constructor)) static void start(void) { find_real_functions(); }

static void copy_last_name(char *to, const char *from) {
  for (size_t end = length_of(to), at = length_of(from); end && at && to[end - 1] != '/';)
    to[--end] = from[--at];
}

static enum intent by_flags(long flags) {
  if (flags & O_CREAT && flags & (O_TRUNC | O_EXCL)) return CREATE;
  return flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) ? MODIFY : READ;
}

static enum intent by_mode(long text) {
  const char *mode = (const char *)text;
  if (*mode != 'r') return *mode == 'w' ? CREATE : MODIFY;
  while (*mode && *mode != '+') mode++;
  return *mode ? MODIFY : READ;
}

/* A name without a slash is searched for, and is no path. */
static bool is_path(long text) {
  for (const char *at = (const char *)text; at && *at; at++)
    if (*at == '/') return true;
  return false;
}

WITH_64(TAKES_PATH, open, HERE, a, by_flags(b))
WITH_64(TAKES_PATH, openat, a, b, by_flags(c))
TAKES_PATH(__open_2, HERE, a, by_flags(b))
TAKES_PATH(__open64_2, HERE, a, by_flags(b))
TAKES_PATH(__openat_2, a, b, by_flags(c))
TAKES_PATH(__openat64_2, a, b, by_flags(c))
WITH_64(TAKES_PATH, fopen, HERE, a, by_mode(b))
WITH_64(TAKES_PATH, creat, HERE, a, CREATE)
TAKES_PATH(opendir, HERE, a, READ)
TAKES_PATH(chdir, HERE, a, READ)

WITH_64(TAKES_PATH, stat, HERE, a, INSPECT)
WITH_64(TAKES_PATH, lstat, HERE, a, INSPECT)
WITH_64(TAKES_PATH, fstatat, a, b, INSPECT)
WITH_64(TAKES_PATH, __xstat, HERE, b, INSPECT)
WITH_64(TAKES_PATH, __lxstat, HERE, b, INSPECT)
WITH_64(TAKES_PATH, __fxstatat, b, c, INSPECT)
WITH_64(TAKES_PATH, statfs, HERE, a, INSPECT)
WITH_64(TAKES_PATH, statvfs, HERE, a, INSPECT)
TAKES_PATH(statx, a, b, INSPECT)
TAKES_PATH(access, HERE, a, INSPECT)
TAKES_PATH(eaccess, HERE, a, INSPECT)
TAKES_PATH(euidaccess, HERE, a, INSPECT)
TAKES_PATH(faccessat, a, b, INSPECT)
TAKES_PATH(pathconf, HERE, a, INSPECT)
TAKES_PATH(getxattr, HERE, a, INSPECT)
TAKES_PATH(lgetxattr, HERE, a, INSPECT)
TAKES_PATH(execv, HERE, a, EXECUTE)
TAKES_PATH(execve, HERE, a, EXECUTE)
TAKES_PATH(posix_spawn, HERE, b, EXECUTE)

TAKES_PATH(mkdir, HERE, a, CREATE)
TAKES_PATH(mkdirat, a, b, CREATE)
TAKES_PATH(mkfifo, HERE, a, CREATE)
TAKES_PATH(symlink, HERE, b, CREATE)
TAKES_PATH(symlinkat, b, c, CREATE)
WITH_64(TAKES_TEMPLATE, mkstemp, a)
WITH_64(TAKES_TEMPLATE, mkostemp, a)
WITH_64(TAKES_TEMPLATE, mkstemps, a)
TAKES_TEMPLATE(mkdtemp, a)

WITH_64(TAKES_PATH, truncate, HERE, a, MODIFY)
TAKES_PATH(chmod, HERE, a, MODIFY)
TAKES_PATH(fchmodat, a, b, MODIFY)
TAKES_PATH(chown, HERE, a, MODIFY)
TAKES_PATH(fchownat, a, b, MODIFY)
TAKES_PATH(utime, HERE, a, MODIFY)
TAKES_PATH(utimes, HERE, a, MODIFY)
TAKES_PATH(utimensat, a, b, MODIFY)
TAKES_TWO(link, HERE, a, MODIFY, HERE, b)
TAKES_TWO(linkat, a, b, MODIFY, c, d)

TAKES_PATH(unlink, HERE, a, REMOVE)
TAKES_PATH(unlinkat, a, b, REMOVE)
TAKES_PATH(rmdir, HERE, a, REMOVE)
TAKES_PATH(remove, HERE, a, REMOVE)
TAKES_TWO(renameat, a, b, MOVE, c, d)
TAKES_TWO(renameat2, a, b, MOVE, c, d)

#define REOPENS(name, ...)                                                     \
  REPLACE(name) {                                                              \
    char own[MAX_PATH] = "/proc/self/fd/";                                     \
    if (!a) append_number(own, ((FILE *)c)->_fileno), a = (long)own;           \
    REDIRECT(HERE, a, by_mode(b));                                             \
    if (a == (long)own) a = 0;                                                 \
    return CALL_REAL(name);                                                    \
  }
WITH_64(REOPENS, freopen)

/* Landlock's first version lets no file move to another directory, not even within scratch. */
REPLACE(rename) {
  REDIRECT(HERE, a, MOVE);
  REDIRECT(HERE, b, CREATE);
  int result = CALL_REAL(rename);
  return result && errno == EXDEV && move_within_scratch((char *)a, (char *)b) ? 0 : result;
}

/* Shared memory is a file in /dev/shm. OpenMP's library makes one when it starts. */
static const char *shared_memory(long name, char path[MAX_PATH]) {
  char original[MAX_PATH] = "/dev/shm/";
  if (!append(original, (const char *)name) || !find_copy(original, path)) return "";
  redirect(HERE, path, CREATE, original);
  return path;
}

REPLACE(shm_open) {
  return syscall(SYS_openat, HERE, shared_memory(a, (char[MAX_PATH]){0}), b | O_CLOEXEC, c);
}

REPLACE(shm_unlink) {
  return syscall(SYS_unlinkat, HERE, shared_memory(a, (char[MAX_PATH]){0}), 0);
}

#define SEARCHES(name, path)                                                        \
  REPLACE(name) {                                                                   \
    char buffer[MAX_PATH];                                                          \
    if (is_path(path)) path = (long)redirect(HERE, (char *)path, EXECUTE, buffer);  \
    return CALL_REAL(name);                                                         \
  }
SEARCHES(execvp, a)
SEARCHES(posix_spawnp, b)

/* The list of arguments becomes an array. After the last comes execle's environment. */
#define LISTS_ARGUMENTS(name, with_array, environment)                                     \
  __attribute__((visibility("default"))) int listed_##name(const char *path, ...) __asm__(#name); \
  int listed_##name(const char *path, ...) {                                               \
    va_list rest;                                                                          \
    size_t count = 1;                                                                      \
    for (va_start(rest, path); va_arg(rest, char *);) count++;                             \
    va_end(rest);                                                                          \
    char *words[count];                                                                    \
    va_start(rest, path);                                                                  \
    for (size_t index = 0; index < count; index++) words[index] = va_arg(rest, char *);    \
    return replaced_##with_array((long)path, (long)words, (long)(environment), 0, 0, 0);   \
  }
LISTS_ARGUMENTS(execl, execv, NULL)
LISTS_ARGUMENTS(execlp, execvp, NULL)
LISTS_ARGUMENTS(execle, execve, va_arg(rest, char **))

/* The answers below are spelled as paths in scratch, so that writes beside them land there. */
static long read_link(int directory, const char *path, char *to, size_t room) {
  char buffer[MAX_PATH];
  if (own_binary(path) == path || !spell(own_binary(path), buffer))
    return syscall(SYS_readlinkat, directory, redirect(directory, path, INSPECT, buffer), to, room);
  size_t length = length_of(buffer) < room ? length_of(buffer) : room;
  copy_bytes(to, buffer, length);
  return length;
}

#define READS_LINK(name, directory, path, to, room)                    \
  REPLACE(name) {                                                      \
    return read_link(directory, (const char *)path, (char *)to, room); \
  }
READS_LINK(readlink, HERE, a, b, c)
READS_LINK(__readlink_chk, HERE, a, b, c)
READS_LINK(readlinkat, a, b, c, d)

/* Without a place of the caller's, the answer is a new block. */
static char *answer(const char *text, char *to, size_t room) {
  if (room && length_of(text) >= room) return errno = ERANGE, NULL;
  if (to || (to = malloc(room ? room : length_of(text) + 1))) copy_bytes(to, text, length_of(text) + 1);
  return to;
}

static char *resolve(const char *path, char *to, function *real) {
  char buffer[MAX_PATH], resolved[PATH_MAX];
  const char *used = redirect(HERE, path, INSPECT, buffer), *binary = own_binary(path);
  if (!real((long)used, (long)resolved, 0, 0, 0, 0)) return NULL;
  if (binary != path) return answer(spell(binary, buffer) ? buffer : resolved, to, 0);
  if (used == buffer && find_original(HERE, resolved, buffer)) spell(buffer, resolved);
  else if (used == buffer && spell(resolved, buffer)) return answer(buffer, to, 0);
  return answer(resolved, to, 0);
}

#define GETS_DIRECTORY(name, to, room)                                                 \
  REPLACE(name) {                                                                      \
    char original[MAX_PATH], spelled[MAX_PATH];                                        \
    bool is_known = find_original(HERE, ".", original) && spell(original, spelled);    \
    return is_known ? (long)answer(spelled, (char *)to, room) : CALL_REAL(name);       \
  }
GETS_DIRECTORY(getcwd, a, b)
GETS_DIRECTORY(__getcwd_chk, a, b)
GETS_DIRECTORY(get_current_dir_name, NULL, 0)

#define RESOLVES(name, to)                                           \
  REPLACE(name) {                                                    \
    return (long)resolve((const char *)a, (char *)to, REAL(realpath)); \
  }
RESOLVES(realpath, b)
RESOLVES(__realpath_chk, b)
RESOLVES(canonicalize_file_name, NULL)

/* For the runtime's wrapper of dlopen. Replacing that here would change which paths it searches. */
__attribute__((visibility("default"))) const char *pyfuzz_locate(const char *path, char *buffer) {
  return redirect(HERE, path, INSPECT, buffer);
}
