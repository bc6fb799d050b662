/* A parser for "KEY=VALUE;" settings, with one bug. Try: pyfuzz run examples/demo.c */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct settings {
  int verbose;
  char user[12];
};

static void apply(struct settings *settings, uint8_t key, const uint8_t *value, size_t length) {
  if (key == 'v') {
    settings->verbose = length > 0 && value[0] == '1';
  } else if (key == 'u') {
    memcpy(settings->user, value, length);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 4 || data[0] != 'C' || data[1] != 'F' || data[2] != 'G' || data[3] != ':') return 0;
  struct settings settings = {0};
  for (size_t at = 4; at + 2 < size && data[at + 1] == '=';) {
    size_t end = at + 2;
    while (end < size && data[end] != ';') end++;
    apply(&settings, data[at], data + at + 2, end - at - 2);
    at = end + 1;
  }
  return 0;
}
