// The usual shapes of a C++ interface. classes.cpp has a bug behind each.
#include <istream>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace shapes {

struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Document {
 public:
  explicit Document(const std::string &text);
  std::string dump(int indent = 2) const;

 private:
  void mend(const char *text);
  std::string text_;
};

class Image {
 public:
  enum class Depth { shallow, deep };
  static std::unique_ptr<Image> decode(std::span<const unsigned char> bytes, Depth depth);
  void write(std::ostream &out) const;

 private:
  Image() = default;
  std::string pixels_;
};

class Table {
 public:
  bool load(std::istream &in);
};

int count_fields(std::string_view line);

template <class T> T convert(const std::string &text);

}  // namespace shapes
