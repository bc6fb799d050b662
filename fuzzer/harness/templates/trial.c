#include <fcntl.h>
#include <sys/mman.h>

/* Shared with trial.py, which has the same layout. */
static volatile struct pyfuzz_trial {
  uint32_t plan, input, last_call;
  uint8_t chosen[PYFUZZ_CHOICES];
  struct {
    uint32_t count, inputs[PYFUZZ_WITNESSES];
  } marks[PYFUZZ_MARKS];
} *pyfuzz_trial;

#define PYFUZZ_CHOSEN(choice) pyfuzz_trial->chosen[choice]

/* Records the first few inputs that get here. */
static void pyfuzz_mark(int mark) {
  uint32_t count = pyfuzz_trial->marks[mark].count, input = pyfuzz_trial->input;
  pyfuzz_trial->last_call = mark / 2;
  if (count == PYFUZZ_WITNESSES || (count && pyfuzz_trial->marks[mark].inputs[count - 1] == input))
    return;
  pyfuzz_trial->marks[mark].inputs[count] = input;
  pyfuzz_trial->marks[mark].count = count + 1;
}

static void pyfuzz_share(const char *path) {
  int protection = PROT_READ | PROT_WRITE, fd = open(path, O_RDWR);
  pyfuzz_trial =
      (struct pyfuzz_trial *)mmap(NULL, sizeof *pyfuzz_trial, protection, MAP_SHARED, fd, 0);
}
