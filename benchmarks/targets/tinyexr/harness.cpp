#include <cstdint>
#include <cstdlib>

extern "C" int LoadEXRFromMemory(float **rgba, int *width, int *height, const unsigned char *memory,
                                 size_t size, const char **error);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  float *rgba = nullptr;
  int width, height;
  if (LoadEXRFromMemory(&rgba, &width, &height, data, size, nullptr) == 0) free(rgba);
  return 0;
}
