/* Giving a main() its input in its arguments or its environment. Both end at the first NUL. */
#include "runtime.h"

enum { MAX_COPIES = 64 };

/* Each is a block of its own, so that a read past its end is caught. This keeps them reachable. */
static char *volatile copies[MAX_COPIES];

static char *with_input(const char *word, int slot) {
  const struct channel *channel = pyfuzz_channel;
  const char *at = strstr(word, "@@"), *input = shared_at(channel->data_offset + channel->offsets[channel->cursor]);
  size_t before = at - word, length = strnlen(input, channel->sizes[channel->cursor]);
  char *copy = copies[slot % MAX_COPIES] = malloc(strlen(word) - 1 + length);
  strcpy(mempcpy(mempcpy(copy, word, before), input, length), at + 2);
  mark_written(copy, strlen(word) - 1 + length);
  return copy;
}

void pyfuzz_deliver_input(int argc, char **argv) {
  const struct channel *channel = pyfuzz_channel;
  if (*channel->input_variable) putenv(with_input(channel->input_variable, 0));
  for (int index = 1; channel->input_in_arguments && index < argc; index++)
    if (strstr(argv[index], "@@")) argv[index] = with_input(argv[index], index);
}
