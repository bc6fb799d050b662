/* For a program with a main() of its own that hands libFuzzer a callback. Only those link this. */
#include "runtime.h"

const bool pyfuzz_has_driver = true;

int LLVMFuzzerRunDriver(int *argc, char ***argv, harness_function *callback) {
  exit(pyfuzz_run_harness(*argc, *argv, callback));
}
