/* Loading the instrumented build of a library that the target opens with dlopen. */
#include "runtime.h"

#include <dlfcn.h>
#include <link.h>

/* The link lists each library's original path and its build's path, and then an empty string. */
extern const char __pyfuzz_libraries[] WEAK;

void *__real_dlopen(const char *path, int flags);

static const char *after(const char *string) { return string + strlen(string) + 1; }

/* Matches the library by its real path if the file exists, or else by its file name. */
static const char *find_build(const char *path) {
  char real[MAX_PATH];
  bool exists = strchr(path, '/') && realpath(path, real);
  for (const char *original = __pyfuzz_libraries; original && *original;
       original = after(after(original))) {
    const char *build = after(original), *name = basename(path);
    if (exists ? !strcmp(original, real)
               : !strcmp(basename(original), name) || !strcmp(basename(build), name))
      return build;
  }
  return NULL;
}

void *__wrap_dlopen(const char *path, int flags) {
  if (!path) return __real_dlopen(path, flags);
  char line[2 * MAX_PATH];
  /* The loader does not go through the overlay, and a build is known by its original's path. */
  const char *(*locate)(const char *, char *) = dlsym(RTLD_DEFAULT, "pyfuzz_locate");
  if (locate && strchr(path, '/')) {
    path = locate(path, line);
    mark_written(line, sizeof line);
  }
  const char *build = find_build(path);
  void *library = __real_dlopen(build ? build : path, flags);
  struct link_map *loaded;
  if (library && !build && pyfuzz_is_child && pyfuzz_channel->is_watched &&
      !dlinfo(library, RTLD_DI_LINKMAP, &loaded)) {
    snprintf(line, sizeof line, "==pyfuzz== loaded %s\n", loaded->l_name);
    pyfuzz_append_text(line);
  }
  return library;
}
