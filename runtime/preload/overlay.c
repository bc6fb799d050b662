/* The scratch directory as an overlay on the user's working directory.
 *
 * The target runs in scratch. Each path there has an original: scratch itself stands for the
 * user's directory, and OUTSIDE for the root, so that `..` works. A read of what scratch lacks goes
 * to the original. Everything else gets a copy in scratch first.
 *
 * No intent after READ ever gets an original's path, and READ never gets a directory's. The
 * target thus holds no descriptor through which it could change one. A call that misses this
 * library finds only scratch. Both hold without any help from the kernel's confinement. */
#include "overlay.h"

#include <stdint.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#define OWN "/.pyfuzz"
#define OUTSIDE OWN "/outside"
#define REMOVED OWN "/removed" /* An empty file for each original that the target has removed. */

static struct {
  const char *scratch, *home;
  const char *writable;          /* Paths that the user lets the target change, a line each. */
  const char *hidden;            /* Likewise, those that it is not to see. */
  const char *marked;            /* The engine wants to know whether it opens this one. */
  const char *input, *input_name; /* The input's file, and the original that it stands in for. */
  const char *build, *binary;    /* The running program, and the user's name for it. */
} given;

__attribute__((constructor)) static void read_settings(void) {
  if (given.scratch && *given.scratch) return;
  given.home = setting("PYFUZZ_HOME="), given.writable = setting("PYFUZZ_WRITABLE=");
  given.input = setting("PYFUZZ_INPUT="), given.input_name = setting("PYFUZZ_INPUT_NAME=");
  given.build = setting("PYFUZZ_BUILD="), given.binary = setting("PYFUZZ_BINARY=");
  given.hidden = setting("PYFUZZ_HIDDEN="), given.marked = setting("PYFUZZ_MARKS=");
  given.scratch = setting("PYFUZZ_SCRATCH=");
}

bool append(char path[MAX_PATH], const char *text) {
  size_t used = length_of(path), added = length_of(text) + 1;
  if (used + added > MAX_PATH) return false;
  copy_bytes(path + used, text, added);
  return true;
}

static bool join(char path[MAX_PATH], const char *start, const char *middle, const char *end) {
  *path = 0;
  return append(path, start) && append(path, middle) && append(path, end);
}

void append_number(char path[MAX_PATH], unsigned long number) {
  char digits[24], *at = digits + sizeof digits;
  for (*--at = 0; *--at = '0' + number % 10, number /= 10;) continue;
  append(path, at);
}

/* The rest of the path, which is empty or starts with a slash, if it is at or below the root. */
static const char *below(const char *path, const char *root) {
  const char *rest = after_prefix(path, root);
  return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* Resolves dots and doubled slashes in a whole path. The root becomes the empty string. */
static void normalize(char *path) {
  char *end = path;
  for (const char *at = path; *at;) {
    while (*at == '/') at++;
    size_t length = 0;
    while (at[length] && at[length] != '/') length++;
    if (length == 2 && after_prefix(at, "..")) {
      while (end > path && *--end != '/') continue;
    } else if (length > 1 || (length && *at != '.')) {
      *end++ = '/';
      copy_bytes(end, at, length);
      end += length;
    }
    at += length;
  }
  *end = 0;
}

static bool path_of(int directory, char path[MAX_PATH]) {
  if (directory == AT_FDCWD) return syscall(SYS_getcwd, path, MAX_PATH) > 0;
  join(path, "/proc/self/fd/", "", "");
  append_number(path, directory);
  long length = syscall(SYS_readlinkat, AT_FDCWD, path, path, MAX_PATH - 1);
  return length > 0 && (path[length] = 0, true);
}

bool find_original(int directory, const char *path, char original[MAX_PATH]) {
  read_settings();
  char whole[MAX_PATH];
  if (!*given.scratch) return false;
  if (*path != '/') {
    if (!path_of(directory, whole) || !append(whole, "/") || !append(whole, path)) return false;
    path = whole;
  }
  const char *rest = below(path, given.scratch), *outside = rest ? below(rest, OUTSIDE) : NULL;
  if (!rest || !join(original, outside ? "" : given.home, outside ? outside : rest, "")) return false;
  normalize(original);
  return true;
}

bool find_copy(const char *original, char copy[MAX_PATH]) {
  const char *rest = below(original, given.home);
  return join(copy, given.scratch, rest ? "" : OUTSIDE, rest ? rest : original);
}

bool spell(const char *original, char spelled[MAX_PATH]) {
  return join(spelled, given.scratch, OUTSIDE, original);
}

static bool is_listed(const char *original, const char *lines) {
  for (const char *line = lines; *line;) {
    size_t length = 0, same = 0;
    while (line[length] && line[length] != '\n') length++;
    while (same < length && line[same] == original[same]) same++;
    if (length && same == length && (!original[same] || original[same] == '/')) return true;
    line += length + !!line[length];
  }
  return false;
}

/* The file's mode, or 0 if there is none. */
static mode_t mode_of(const char *path, int flags) {
  struct stat status;
  return syscall(SYS_newfstatat, AT_FDCWD, *path ? path : "/", &status, flags) ? 0 : status.st_mode;
}

static void name_mark(const char *original, size_t length, char mark[MAX_PATH]) {
  uint64_t hash = 0xCBF29CE484222325u; /* FNV-1a. */
  for (size_t index = 0; index < length; index++) hash = (hash ^ original[index]) * 0x100000001B3u;
  join(mark, given.scratch, REMOVED, "/");
  append_number(mark, hash);
}

bool is_removed(const char *original) {
  char mark[MAX_PATH];
  if (is_listed(original, given.hidden)) return true;
  if (!join(mark, given.scratch, REMOVED, "") || !mode_of(mark, 0)) return false;
  for (size_t length = length_of(original); length; length--) {
    if (original[length] && original[length] != '/') continue;
    name_mark(original, length, mark);
    if (mode_of(mark, 0)) return true;
  }
  return false;
}

/* Makes the directories that lead to a path in scratch. */
static void make_parents(char copy[MAX_PATH]) {
  for (char *at = copy + length_of(given.scratch); *at && *++at;) {
    if (*at != '/') continue;
    *at = 0;
    if (!mode_of(copy, 0)) syscall(SYS_mkdirat, AT_FDCWD, copy, 0777);
    *at = '/';
  }
}

static int create(char copy[MAX_PATH], mode_t mode) {
  make_parents(copy);
  return syscall(SYS_openat, AT_FDCWD, copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
}

static void copy_up(const char *original, char copy[MAX_PATH], mode_t mode, bool with_content) {
  if (S_ISDIR(mode)) {
    make_parents(copy);
    syscall(SYS_mkdirat, AT_FDCWD, copy, 0777);
    return;
  }
  int to = create(copy, mode | S_IWUSR), from = -1;
  if (with_content && S_ISREG(mode)) from = syscall(SYS_openat, AT_FDCWD, original, O_CLOEXEC);
  while (from >= 0 && syscall(SYS_sendfile, to, from, NULL, INT_MAX) > 0) continue;
  syscall(SYS_close, from);
  syscall(SYS_close, to);
}

bool move_within_scratch(const char *from, const char *to) {
  char copy[MAX_PATH];
  mode_t mode = mode_of(from, AT_SYMLINK_NOFOLLOW);
  bool is_inside = below(from, given.scratch) && below(to, given.scratch);
  if (!is_inside || !S_ISREG(mode) || !join(copy, to, "", "")) return errno = EXDEV, false;
  syscall(SYS_unlinkat, AT_FDCWD, to, 0);
  copy_up(from, copy, mode, true);
  return !syscall(SYS_unlinkat, AT_FDCWD, from, 0);
}

static void mark_removed(const char *original) {
  char mark[MAX_PATH];
  name_mark(original, length_of(original), mark);
  syscall(SYS_close, create(mark, S_IRUSR));
}

/* A file can be created wherever the user has a directory for it. */
static void prepare_parent(char original[MAX_PATH], char copy[MAX_PATH]) {
  size_t length = length_of(original);
  while (length && original[--length] != '/') continue;
  original[length] = 0;
  if (S_ISDIR(mode_of(original, 0)) && !is_removed(original)) make_parents(copy);
}

/* A script learns its own path, and may write beside it. So its copy runs, wherever that can. */
static bool is_run_as_copy(const char *original) {
  char start[3] = "";
  struct statfs system;
  int file = syscall(SYS_openat, AT_FDCWD, original, O_CLOEXEC);
  syscall(SYS_read, file, start, 2);
  syscall(SYS_close, file);
  return are_equal(start, "#!") && !syscall(SYS_statfs, given.scratch, &system) && !(system.f_flags & ST_NOEXEC);
}

/* Opening a descriptor's path for writing would reach the original behind it. */
static bool find_reopened(const char *path, char original[MAX_PATH]) {
  if (!after_prefix(path, "/proc/self/fd/") && !after_prefix(path, "/dev/fd/")) return false;
  long length = syscall(SYS_readlinkat, AT_FDCWD, path, original, MAX_PATH - 1);
  original[length < 0 ? 0 : length] = 0;
  return S_ISREG(mode_of(original, 0)) && !below(original, given.scratch);
}

/* Tells whether the call is to use the original. If not, the copy is ready for it. */
static bool prepare(char original[MAX_PATH], char copy[MAX_PATH], enum intent intent) {
  bool has_copy = mode_of(copy, AT_SYMLINK_NOFOLLOW);
  if (has_copy && intent < MOVE) return false;
  bool exists = intent != CREATE && mode_of(original, AT_SYMLINK_NOFOLLOW) && !is_removed(original);
  if (!exists) {
    if (!has_copy && (intent == CREATE || intent == MODIFY)) prepare_parent(original, copy);
    return false;
  }
  mode_t mode = mode_of(original, intent == REMOVE ? AT_SYMLINK_NOFOLLOW : 0);
  if (intent == INSPECT || (intent == READ && !S_ISDIR(mode))) return true;
  if (intent == EXECUTE && !(S_ISREG(mode) && is_run_as_copy(original))) return true;
  if (!has_copy) copy_up(original, copy, mode, intent != REMOVE);
  if (intent >= MOVE) mark_removed(original);
  return false;
}

const char *own_binary(const char *path) {
  static char running[MAX_PATH];
  read_settings();
  if (!path || !*given.binary || !are_equal(path, "/proc/self/exe")) return path;
  if (!*running) syscall(SYS_readlinkat, AT_FDCWD, path, running, sizeof running - 1);
  return are_equal(running, given.build) ? given.binary : below(running, given.home) ? running : path;
}

static const char *choose(int directory, const char *path, enum intent intent, char *buffer) {
  char original[MAX_PATH];
  read_settings();
  if (!path || !*path || are_equal(path, given.input)) return path;
  if (intent <= READ && own_binary(path) != path && mode_of(own_binary(path), 0)) return own_binary(path);
  bool is_known = (intent > READ && find_reopened(path, original)) || find_original(directory, path, original);
  if (is_known && (intent == READ || intent == MODIFY) && *given.marked && are_equal(original, given.marked))
    join(buffer, given.scratch, OWN "-opened", ""), syscall(SYS_mkdirat, AT_FDCWD, buffer, 0700);
  if (!is_known || !find_copy(original, buffer)) return path;
  if (*given.input_name && are_equal(original, given.input_name)) return given.input;
  if (is_listed(original, given.writable) || prepare(original, buffer, intent))
    join(buffer, *original ? original : "/", "", "");
  if (path[length_of(path) - 1] == '/') append(buffer, "/"); /* It must be a directory. */
  return buffer;
}

const char *redirect(int directory, const char *path, enum intent intent, char buffer[MAX_PATH]) {
  int saved_errno = errno;
  path = choose(directory, path, intent, buffer);
  errno = saved_errno;
  return path;
}
