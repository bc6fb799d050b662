/* A snapshot of all the process's writable memory, libc's included, and putting it back.
 *
 * Only pages that inputs write to are restored. The kernel tells which those are: the first write
 * to a page is a fault, after which /proc/self/pagemap shows the page as this process's alone. So
 * the page map is read only after an input that caused a fault, which soon becomes rare. */
#include "runtime.h"

#include <sys/prctl.h>
#include <sys/resource.h>

enum { MAX_REGIONS = 512, PAGEMAP_BATCH = 4096, FEW_PAGES = 32, INPUTS_PER_SWEEP = 4096 };
#define PRESENT (1ull << 63)
#define SWAPPED (1ull << 62)
#define FILE_BACKED (1ull << 61)
#define EXCLUSIVE (1ull << 56)

/* A page without OWN_CONTENT held its file's bytes or zeros, which the kernel can bring back. */
enum { OWN_CONTENT = 1, LISTED = 2 };

struct page {
  char *address;
  size_t number; /* The page's index among the pages of all regions. */
};

/* This state is in a mapping of its own, which the snapshot leaves out. */
static struct {
  struct range regions[MAX_REGIONS];
  size_t region_count;
  size_t page_bytes;
  int pagemap;
  long faults;
  char *originals;
  uint8_t *flags;
  struct page *listed; /* These pages are restored after each input. */
  size_t listed_count, sweep_above, inputs;
  uint64_t entries[PAGEMAP_BATCH];
} *self;

static long fault_count(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

static char *original(struct page page) { return self->originals + page.number * self->page_bytes; }

/* Visits each page that has been written to, by this process or before it was forked. */
static bool visit_written(void (*visit)(struct page page, bool by_this_process)) {
  size_t number = 0;
  for (const struct range *region = self->regions; region < self->regions + self->region_count;
       region++) {
    for (uintptr_t at = region->start; at < region->end;) {
      size_t count = (region->end - at) / self->page_bytes, width = sizeof *self->entries;
      count = count < PAGEMAP_BATCH ? count : PAGEMAP_BATCH;
      long reading[6] = {self->pagemap, (long)self->entries, count * width, at / self->page_bytes * width};
      if (pyfuzz_syscall(SYS_pread64, reading) != (long)(count * width)) return false;
      for (size_t index = 0; index < count; index++, number++, at += self->page_bytes) {
        uint64_t entry = self->entries[index];
        if (entry & (PRESENT | SWAPPED) && !(entry & FILE_BACKED))
          visit((struct page){(char *)at, number}, entry & (EXCLUSIVE | SWAPPED));
      }
    }
  }
  return true;
}

static void keep_original(struct page page, bool by_this_process) {
  memcpy(original(page), page.address, self->page_bytes);
  self->flags[page.number] = OWN_CONTENT;
  self->sweep_above += by_this_process;
}

static void list(struct page page, bool by_this_process) {
  if (!by_this_process || self->flags[page.number] & LISTED) return;
  if (!(self->flags[page.number] & OWN_CONTENT)) {
    pyfuzz_syscall(SYS_madvise, (long[6]){(long)page.address, self->page_bytes, MADV_DONTNEED});
    memcpy(original(page), page.address, self->page_bytes);
  }
  self->flags[page.number] |= LISTED;
  self->listed[self->listed_count++] = page;
}

/* Stops restoring pages that the last input left unchanged, if a write to them can fault again. */
static void sweep(void) {
  size_t kept = 0;
  for (size_t index = 0; index < self->listed_count; index++) {
    struct page page = self->listed[index];
    if (self->flags[page.number] & OWN_CONTENT || memcmp(page.address, original(page), self->page_bytes)) {
      self->listed[kept++] = page;
    } else {
      self->flags[page.number] = 0;
      pyfuzz_syscall(SYS_madvise, (long[6]){(long)page.address, self->page_bytes, MADV_DONTNEED});
      pyfuzz_syscall(SYS_madvise, (long[6]){(long)original(page), self->page_bytes, MADV_DONTNEED});
    }
  }
  self->listed_count = kept;
  self->sweep_above = 2 * kept + FEW_PAGES;
}

/* Returns how many pages there are, or 0 if some memory could not be put back. */
static size_t find_regions(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  if (!maps) return 0;
  size_t pages = 0;
  bool possible = true;
  for (char line[MAX_PATH], access[5]; fgets(line, sizeof line, maps);) {
    struct range region;
    if (sscanf(line, "%zx-%zx %4s", &region.start, &region.end, access) != 3) continue;
    if (access[1] != 'w' || pyfuzz_is_own_mapping(region.start)) continue;
    if (access[3] == 's' || self->region_count == MAX_REGIONS) {
      possible = false;
      break;
    }
    self->regions[self->region_count++] = region;
    pages += (region.end - region.start) / self->page_bytes;
  }
  fclose(maps);
  return possible ? pages : 0;
}

/* Forks a process that only sleeps. The pages that start-up wrote become copy-on-write, so the
 * next write to each of them faults too. */
static void make_pages_copy_on_write(void) {
  if (syscall(SYS_clone, 0, 0, 0, 0, 0) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) pause();
}

bool pyfuzz_snapshot_memory(int pagemap) {
  self = pyfuzz_map_guarded(sizeof *self, MAP_PRIVATE, -1);
  self->pagemap = pagemap;
  self->page_bytes = PAGE_BYTES;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  size_t pages = find_regions();
  if (!pages) return false;
  self->originals = pyfuzz_map_guarded(pages * self->page_bytes, MAP_PRIVATE, -1);
  self->flags = pyfuzz_map_guarded(pages, MAP_PRIVATE, -1);
  self->listed = pyfuzz_map_guarded(pages * sizeof *self->listed, MAP_PRIVATE, -1);
  if (!visit_written(keep_original)) return false;
  if (self->sweep_above > FEW_PAGES) make_pages_copy_on_write();
  self->sweep_above += FEW_PAGES;
  return true;
}

/* The caller's stack must be outside the snapshot. */
bool pyfuzz_restore_memory(void) {
  bool may_fault = fault_count() != self->faults;
  if (may_fault && !visit_written(list)) return false;
  if (self->listed_count > self->sweep_above || ++self->inputs % INPUTS_PER_SWEEP == 0) {
    sweep();
    may_fault = true;
  }
  for (size_t index = 0; index < self->listed_count; index++)
    memcpy(self->listed[index].address, original(self->listed[index]), self->page_bytes);
  if (may_fault) self->faults = fault_count();
  return true;
}

/* Filling a small mapping at once keeps its faults from looking like writes to the snapshot. */
long pyfuzz_map_without_faults(long arguments[6]) {
  if ((size_t)arguments[1] > FEW_PAGES * self->page_bytes) return pyfuzz_syscall(SYS_mmap, arguments);
  arguments[3] |= MAP_POPULATE;
  long before = fault_count(), result = pyfuzz_syscall(SYS_mmap, arguments);
  self->faults += fault_count() - before;
  return result;
}
