/* Runs a harness on one file. The copy has no spare byte, so ASan sees a read past its end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 5 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
  struct stat info;
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file || fstat(fileno(file), &info)) return 2;
  size_t size = (size_t)info.st_size;
  uint8_t *data = malloc(size);
  if (fread(data, 1, size, file) != size) return 2;
  alarm(TIMEOUT_SECONDS);
  LLVMFuzzerTestOneInput(data, size);
  _exit(0);
}
