#include <brotli/decode.h>

/* Decompresses up to 1 MiB, a piece at a time. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
  if (!state) return 0;
  size_t total = 0;
  for (int more = 1; more && total < 1 << 20;) {
    uint8_t piece[4096], *out = piece;
    size_t room = sizeof piece;
    more = BrotliDecoderDecompressStream(state, &size, &data, &room, &out, &total) ==
           BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
  }
  BrotliDecoderDestroyInstance(state);
  return 0;
}
