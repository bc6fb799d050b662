/* The library's error handler must not return, so it jumps here. */
static jmp_buf on_failure;

/* Takes a field off the input's front, if it starts with `mark` and has another. A real file has
 * no such field, and so serves as a seed as it is. */
static int take_field(const uint8_t **data, size_t *size, uint8_t mark, const uint8_t **field,
                      size_t *field_size) {
  const void *end = *size && **data == mark ? memchr(*data + 1, mark, *size - 1) : NULL;
  if (!end) return 0;
  *field = *data + 1;
  *field_size = (size_t)((const uint8_t *)end - *field);
  *data += *field_size + 2;
  *size -= *field_size + 2;
  return 1;
}

static void take_options(const uint8_t **data, size_t *size, uint32_t *options, size_t room) {
  const uint8_t *field;
  size_t length;
  if (take_field(data, size, 0xF5, &field, &length))
    memcpy(options, field, length < room ? length : room);
}

static char *copy_bytes(const uint8_t *data, size_t size) {
  return (char *)memcpy(malloc(size), data, size);
}

/* The block ends with the string, so that a read past its terminator shows. */
static char *copy_string(const uint8_t *data, size_t size) {
  return strndup((const char *)data, size);
}

static char *copy_text(const uint8_t *data, size_t size) {
  return (char *)memcpy(calloc(size + 1, 1), data, size);
}

static int file_with(const uint8_t *data, size_t size) {
  int fd = memfd_create("input", 0);
  if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size) abort();
  return fd;
}

static const uint8_t *unread, *input_end;

static size_t read_input(void *buffer, size_t room) {
  size_t left = (size_t)(input_end - unread), count = room < left ? room : left;
  if (count) memcpy(buffer, unread, count);
  unread += count;
  return count;
}

static int read_line(char *line, size_t room) {
  size_t length = 0;
  while (length + 1 < room && read_input(line + length, 1) && line[length++] != '\n') {}
  if (length) line[length] = 0;
  return length > 0;
}
