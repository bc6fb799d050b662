/* Runs a harness on inputs from memory, over and over, and prints the seconds that a round takes.
 * The file holds each input behind its size, as a 32-bit number. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_INPUTS = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t *inputs[MAX_INPUTS];
static uint32_t sizes[MAX_INPUTS], count;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void run_round(void) {
  for (uint32_t index = 0; index < count; index++)
    LLVMFuzzerTestOneInput(inputs[index], sizes[index]);
}

int main(int argc, char **argv) {
  FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 2;
  for (; count < MAX_INPUTS && fread(&sizes[count], sizeof *sizes, 1, file); count++) {
    inputs[count] = calloc(sizes[count] + 1, 1);
    if (fread(inputs[count], 1, sizes[count], file) != sizes[count]) return 2;
  }
  run_round();
  double seconds = atof(argv[2]), start = now();
  int rounds = 0;
  for (; now() - start < seconds; rounds++) run_round();
  printf("%.9f\n", (now() - start) / rounds);
  return 0;
}
