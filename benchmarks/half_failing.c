/* Runs the harness in the file HARNESS, behind an overflow that half of all inputs hit if IS_BUGGY
 * is 1. Inputs whose bytes add up to a number of the parity SPARED pass. */
#include <stdlib.h>

#define LLVMFuzzerTestOneInput test_library
#include HARNESS
#undef LLVMFuzzerTestOneInput

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  unsigned sum = SPARED;
  for (size_t index = 0; index < size; index++) sum += data[index];
  char *volatile block = malloc(IS_BUGGY ? 1 : 2);
  block[sum % 2] = 0;
  free(block);
  return test_library(data, size);
}
