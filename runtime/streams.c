/* Standard streams without system calls, for reset mode. glibc's stdio reads and writes through a
 * table of functions, in which these take the place of two. Any other libc is left as it is. */
#include "runtime.h"

#include <dlfcn.h>
#include <sys/stat.h>

enum { TABLE_LENGTH = 21 };

typedef ssize_t transfer(FILE *stream, void *data, ssize_t size);

struct standard_streams pyfuzz_streams;
static transfer *real_read, *real_write;
static size_t position; /* A reset puts this back. */

static ssize_t read_stream(FILE *stream, void *data, ssize_t size) {
  bool is_input = stream->_fileno == STDIN_FILENO;
  if (is_input && pyfuzz_streams.before_first_read) pyfuzz_streams.before_first_read();
  if (!is_input || !pyfuzz_streams.serves_input) return real_read(stream, data, size);
  const struct channel *channel = pyfuzz_channel;
  size_t left = channel->sizes[channel->cursor] - position, length = left < (size_t)size ? left : (size_t)size;
  memcpy(data, shared_at(channel->data_offset + channel->offsets[channel->cursor] + position), length);
  position += length;
  return length;
}

static ssize_t write_stream(FILE *stream, void *data, ssize_t size) {
  bool is_output = stream->_fileno == STDOUT_FILENO || stream->_fileno == STDERR_FILENO;
  return is_output && pyfuzz_streams.drops_output ? size : real_write(stream, data, size);
}

static void replace(transfer **table, transfer *old, transfer *new) {
  for (transfer **slot = table; slot < table + TABLE_LENGTH; slot++)
    if (*slot == old) *slot = new;
}

bool pyfuzz_take_over_streams(void) {
  if (real_read) return true;
  transfer **table = dlsym(RTLD_DEFAULT, "_IO_file_jumps");
  transfer *reading = (transfer *)dlsym(RTLD_DEFAULT, "_IO_file_read");
  void (*allocate_buffer)(FILE *) = (void (*)(FILE *))dlsym(RTLD_DEFAULT, "_IO_doallocbuf");
  real_write = (transfer *)dlsym(RTLD_DEFAULT, "_IO_file_write");
  if (!table || !reading || !real_write || !allocate_buffer) return false;
  uintptr_t first = (uintptr_t)table / PAGE_BYTES * PAGE_BYTES;
  size_t length = (uintptr_t)(table + TABLE_LENGTH) - first;
  if (mprotect((void *)first, length, PROT_READ | PROT_WRITE)) return false;
  replace(table, real_read = reading, read_stream);
  replace(table, real_write, write_stream);
  /* The first use of a stream would ask the kernel about its file. */
  allocate_buffer(stdin);
  allocate_buffer(stdout);
  return true;
}

bool pyfuzz_is_output_dropped(void) {
  struct stat null, out, error;
  return !stat("/dev/null", &null) && !fstat(STDOUT_FILENO, &out) && !fstat(STDERR_FILENO, &error) &&
         out.st_rdev == null.st_rdev && error.st_rdev == null.st_rdev;
}
