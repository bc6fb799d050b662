#include <cstddef>
#include <cstdint>
#include "tinyxml2.h"

/* Parses the input, and prints it again if it is well-formed. */
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  tinyxml2::XMLDocument document;
  if (size && document.Parse(reinterpret_cast<const char *>(data), size) == tinyxml2::XML_SUCCESS) {
    tinyxml2::XMLPrinter printer;
    document.Print(&printer);
  }
  return 0;
}
