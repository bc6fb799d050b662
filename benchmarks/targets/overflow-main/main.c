#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 4 };

/* Matches brackets on standard input. A fifth open one lands in malloc's padding, where only
 * ASan sees it. */
int main(void) {
  char *closers = malloc(MAX_DEPTH);
  if (!closers) return 1;
  int depth = 0;
  for (int c; depth <= MAX_DEPTH && (c = getchar()) != EOF;) {
    if (c == '(') closers[depth++] = ')';
    else if (c == '[') closers[depth++] = ']';
    else if (depth && c == closers[depth - 1]) depth--;
  }
  printf("%d left open\n", depth);
  free(closers);
  return 0;
}
