/* Turns planted edits on, in a build that has them all. PLANTED holds a 0 or a 1 for each. */
#include <stdlib.h>

enum { MOST_EDITS = 4096 };

char planted_on[MOST_EDITS];

__attribute__((constructor)) static void read_switches(void) {
  const char *digits = getenv("PLANTED");
  for (int i = 0; digits && digits[i] && i < MOST_EDITS; i++) planted_on[i] = digits[i] == '1';
}
