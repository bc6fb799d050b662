#include <cstdint>
#include <sstream>

#include "pugixml.hpp"

/* Parses with every kind of node kept, and prints what is well-formed. */
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pugi::xml_document document;
  if (document.load_buffer(data, size, pugi::parse_full)) {
    std::ostringstream out;
    document.save(out);
  }
  return 0;
}
