#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* Aborts once the letters of the word have come in order, however far apart. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *awaited = "CRASH";
  for (size_t i = 0; i < size; i++) {
    if (data[i] == *awaited) awaited++;
    if (!*awaited) abort();
  }
  return 0;
}
