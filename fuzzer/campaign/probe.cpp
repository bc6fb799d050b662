// `pyfuzz doctor` builds this: it needs the C++ library, and overflows on an input of "!".
#include <cstdint>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, std::size_t size) {
  std::vector<uint8_t> copy(data, data + size);
  if (size == 1 && copy[0] == '!') copy.data()[size] = 0;
  return 0;
}
