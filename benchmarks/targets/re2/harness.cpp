#include <cstddef>
#include <cstdint>
#include "re2/re2.h"

/* Input is PATTERN '\n' SUBJECT; with no newline the pattern is its own subject. */
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  re2::StringPiece input(reinterpret_cast<const char *>(data), size);
  size_t newline = input.find('\n');
  re2::StringPiece subject = newline == input.npos ? input : input.substr(newline + 1);

  /* The limits keep any one input quick. */
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(64 << 10);
  RE2 pattern(input.substr(0, newline).substr(0, 128), options);
  if (!pattern.ok()) return 0;
  subject = subject.substr(0, 256);
  re2::StringPiece groups[2];
  pattern.Match(subject, 0, subject.size(), RE2::UNANCHORED, groups, 2);
  return 0;
}
