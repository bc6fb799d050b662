#include <stdio.h>
#include "cJSON.h"

static char text[1 << 16];

/* Reads JSON on standard input and prints it back, indented. */
int main(void) {
  size_t size = fread(text, 1, sizeof text, stdin);
  cJSON *doc = cJSON_ParseWithLength(text, size);
  if (!doc) {
    fputs("not JSON\n", stderr);
    return 1;
  }
  char *indented = cJSON_Print(doc);
  if (indented) puts(indented);
  cJSON_free(indented);
  cJSON_Delete(doc);
  return 0;
}
