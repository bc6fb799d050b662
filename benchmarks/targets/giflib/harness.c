#include <stdint.h>
#include <string.h>

#include "gif_lib.h"

struct cursor { const uint8_t *at; size_t left; };

static int pull(GifFileType *gif, GifByteType *out, int wanted) {
  struct cursor *c = gif->UserData;
  size_t count = (size_t)wanted < c->left ? (size_t)wanted : c->left;
  memcpy(out, c->at, count);
  c->at += count;
  c->left -= count;
  return (int)count;
}

/* Reads every image of the file. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct cursor c = {data, size};
  int error;
  GifFileType *gif = DGifOpen(&c, pull, &error);
  if (!gif) return 0;
  DGifSlurp(gif);
  DGifCloseFile(gif, &error);
  return 0;
}
