/* Random bytes and the time, as streams that start over for each input, so that findings replay.
 * The linker sends the target's calls here; the entropy pass does the same for instructions. */
#include "runtime.h"

#include <stdarg.h>
#include <sys/time.h>
#include <time.h>

#define SECOND 1000000000ll
#define MICROSECOND 1000ll
#define START_OF_2025 (1735689600 * SECOND)
#define TICK (SECOND / 1000) /* Each reading advances the clock, so that waiting loops end. */
#define DEVICE_BYTES (1 << 16)

static struct streams {
  uint64_t random;
  int64_t elapsed;
  struct drand48_data drand48;
  struct random_data rand;
  int32_t rand_table[32];
} current, after_startup;

static struct streams *streams(void) {
  static uint64_t serving = UINT64_MAX;
  if (!current.rand.state) {
    initstate_r(1, (char *)current.rand_table, sizeof current.rand_table, &current.rand);
    after_startup = current;
  }
  const struct channel *channel = pyfuzz_channel;
  if (channel && channel->phase == PHASE_RUNNING && serving != channel->executed) {
    if (serving == UINT64_MAX) after_startup = current;
    serving = channel->executed;
    current = after_startup;
  }
  return &current;
}

/* SplitMix64. */
uint64_t __pyfuzz_random(void) {
  uint64_t value = streams()->random += 0x9E3779B97F4A7C15u;
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9u;
  value = (value ^ value >> 27) * 0x94D049BB133111EBu;
  return value ^ value >> 31;
}

int64_t __pyfuzz_nanoseconds(void) { return streams()->elapsed += TICK; }

int __real_clock_gettime(clockid_t clock, struct timespec *result);

/* A program with threads gets the real time, because the kernel checks its deadlines against it. */
static int64_t now_on(clockid_t clock) {
  struct timespec real;
  if (&__libc_single_threaded && !__libc_single_threaded && !__real_clock_gettime(clock, &real))
    return real.tv_sec * SECOND + real.tv_nsec;
  bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
  return (is_wall ? START_OF_2025 : 0) + __pyfuzz_nanoseconds();
}

void __wrap_arc4random_buf(void *buffer, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t value = __pyfuzz_random();
    memcpy((char *)buffer + at, &value, size - at < sizeof value ? size - at : sizeof value);
  }
  mark_written(buffer, size);
}

ssize_t __wrap_getrandom(void *buffer, size_t size, unsigned flags) {
  (void)flags;
  __wrap_arc4random_buf(buffer, size);
  return size;
}

int __wrap_getentropy(void *buffer, size_t size) {
  __wrap_arc4random_buf(buffer, size);
  return 0;
}

uint32_t __wrap_arc4random(void) { return __pyfuzz_random(); }
uint32_t __wrap_arc4random_uniform(uint32_t bound) { return bound ? __pyfuzz_random() % bound : 0; }

/* These give libc's own sequences, so a program that seeds them gets its usual numbers. */
long __wrap_random(void) {
  int32_t value;
  random_r(&streams()->rand, &value);
  return value;
}

long __wrap_lrand48(void) {
  long value;
  lrand48_r(&streams()->drand48, &value);
  return value;
}

long __wrap_mrand48(void) {
  long value;
  mrand48_r(&streams()->drand48, &value);
  return value;
}

double __wrap_drand48(void) {
  double value;
  drand48_r(&streams()->drand48, &value);
  return value;
}

int __wrap_rand(void) { return __wrap_random(); }
void __wrap_srandom(unsigned seed) { srandom_r(seed, &streams()->rand); }
void __wrap_srand(unsigned seed) { __wrap_srandom(seed); }
void __wrap_srand48(long seed) { srand48_r(seed, &streams()->drand48); }

int __real_open(const char *path, int flags, ...);
FILE *__real_fopen(const char *path, const char *mode);

static bool is_random_device(const char *path) {
  return path && (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random"));
}

/* A file stands in for the device. It has enough random bytes for any seed or key, then zeros. */
static int open_random_device(void) {
  int file = memfd_create("random", 0);
  if (file < 0 || ftruncate(file, 1 << 28)) return file;
  char block[MIN_PAGE_BYTES];
  for (off_t at = 0; at < DEVICE_BYTES; at += sizeof block) {
    __wrap_arc4random_buf(block, sizeof block);
    if (pwrite(file, block, sizeof block, at) < 0) break;
  }
  return file;
}

int __wrap_open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return is_random_device(path) ? open_random_device() : __real_open(path, flags, mode);
}

FILE *__wrap_fopen(const char *path, const char *mode) {
  return is_random_device(path) ? fdopen(open_random_device(), mode) : __real_fopen(path, mode);
}

int __wrap_open64(const char *path, int flags, ...) __attribute__((alias("__wrap_open")));
FILE *__wrap_fopen64(const char *path, const char *mode) __attribute__((alias("__wrap_fopen")));

int __wrap_clock_gettime(clockid_t clock, struct timespec *result) {
  int64_t now = now_on(clock);
  *result = (struct timespec){now / SECOND, now % SECOND};
  mark_written(result, sizeof *result);
  return 0;
}

int __wrap_timespec_get(struct timespec *result, int base) {
  __wrap_clock_gettime(CLOCK_REALTIME, result);
  return base;
}

int __wrap_gettimeofday(struct timeval *result, struct timezone *zone) {
  int64_t now = now_on(CLOCK_REALTIME);
  if (result) *result = (struct timeval){now / SECOND, now % SECOND / MICROSECOND};
  if (zone) *zone = (struct timezone){0};
  mark_written(result, sizeof *result);
  mark_written(zone, sizeof *zone);
  return 0;
}

time_t __wrap_time(time_t *result) {
  time_t now = now_on(CLOCK_REALTIME) / SECOND;
  if (result) *result = now;
  mark_written(result, sizeof *result);
  return now;
}

clock_t __wrap_clock(void) { return __pyfuzz_nanoseconds() / (SECOND / CLOCKS_PER_SEC); }

int __real_nanosleep(const struct timespec *duration, struct timespec *left);

int __wrap_nanosleep(const struct timespec *duration, struct timespec *left) {
  streams()->elapsed += duration->tv_sec * SECOND + duration->tv_nsec;
  mark_written(duration, sizeof *duration);
  return __real_nanosleep(duration, left);
}

int __wrap_usleep(useconds_t microseconds) {
  int64_t duration = microseconds * MICROSECOND;
  return __wrap_nanosleep(&(struct timespec){duration / SECOND, duration % SECOND}, NULL);
}

unsigned __wrap_sleep(unsigned seconds) {
  struct timespec left;
  return __wrap_nanosleep(&(struct timespec){seconds, 0}, &left) ? left.tv_sec : 0;
}

/* libstdc++'s random_device, system_clock and steady_clock. */
uint32_t __wrap__ZNSt13random_device9_M_getvalEv(void) { return __pyfuzz_random(); }
int64_t __wrap__ZNSt6chrono3_V212system_clock3nowEv(void) { return now_on(CLOCK_REALTIME); }
int64_t __wrap__ZNSt6chrono3_V212steady_clock3nowEv(void) { return now_on(CLOCK_MONOTONIC); }

/* The same for libc++, whose system_clock counts microseconds, and its sleep_for. */
uint32_t __wrap__ZNSt3__113random_deviceclEv(void) { return __pyfuzz_random(); }
int64_t __wrap__ZNSt3__16chrono12system_clock3nowEv(void) { return now_on(CLOCK_REALTIME) / MICROSECOND; }
int64_t __wrap__ZNSt3__16chrono12steady_clock3nowEv(void) { return now_on(CLOCK_MONOTONIC); }

void __wrap__ZNSt3__111this_thread9sleep_forERKNS_6chrono8durationIxNS_5ratioILl1ELl1000000000EEEEE(
    const int64_t *duration) {
  if (*duration > 0) __wrap_nanosleep(&(struct timespec){*duration / SECOND, *duration % SECOND}, NULL);
}
