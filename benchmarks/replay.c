/* Runs a harness on each file named on the command line, and prints how many crashed or hung.
 * Every input gets a child of its own, so that a bad one cannot spoil the rest. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 2 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void die(const char *what) {
  perror(what);
  exit(2);
}

static uint8_t *read_file(const char *path, size_t *size) {
  struct stat info;
  FILE *file = fopen(path, "rb");
  if (!file || fstat(fileno(file), &info)) die(path);
  *size = (size_t)info.st_size;
  uint8_t *data = malloc(*size + 1);
  if (!data || fread(data, 1, *size, file) != *size) die(path);
  fclose(file);
  return data;
}

static int returns_normally(const uint8_t *data, size_t size) {
  pid_t child = fork();
  if (child < 0) die("fork");
  if (child == 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO); /* Standard output is for the count alone. */
    alarm(TIMEOUT_SECONDS);
    LLVMFuzzerTestOneInput(data, size);
    _exit(0);
  }
  int status;
  if (waitpid(child, &status, 0) < 0) die("waitpid");
  return status == 0;
}

int main(int argc, char **argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  int failures = 0;
  for (int i = 1; i < argc; i++) {
    size_t size;
    uint8_t *data = read_file(argv[i], &size);
    failures += !returns_normally(data, size);
    free(data);
  }
  printf("%d\n", failures);
  return 0;
}
