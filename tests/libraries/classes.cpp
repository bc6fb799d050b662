#include "classes.hpp"

#define OVERFLOW_IF(condition) \
  if (condition) {             \
    char *block = new char[1]; \
    block[1] = 1;              \
    delete[] block;            \
  }

namespace shapes {

Document::Document(const std::string &text) : text_(text) {
  if (text.empty() || text[0] != '<') throw SyntaxError("no tag");
}

std::string Document::dump(int) const {
  OVERFLOW_IF(text_.size() > 1 && text_[1] == '!') // BUG
  return text_;
}

void Document::mend(const char *text) { OVERFLOW_IF(*text) }

std::unique_ptr<Image> Image::decode(std::span<const unsigned char> bytes, Depth depth) {
  if (bytes.size() < 2 || bytes[0] != 'I') return nullptr;
  OVERFLOW_IF(depth == Depth::deep && bytes[1] == 'D') // BUG
  std::unique_ptr<Image> image(new Image);
  image->pixels_.assign(bytes.begin(), bytes.end());
  return image;
}

void Image::write(std::ostream &out) const {
  OVERFLOW_IF(pixels_[1] == 'W') // BUG
  out << pixels_;
}

bool Table::load(std::istream &in) {
  if (in.get() != 'T') return false;
  OVERFLOW_IF(in.get() == ';') // BUG
  return true;
}

int count_fields(std::string_view line) {
  if (line.size() < 2 || line[0] != ',') return 0;
  OVERFLOW_IF(line[1] == '"') // BUG
  return 1;
}

}  // namespace shapes
