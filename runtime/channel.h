/* The memory that the engine and the target share. cffi reads this file too, so it has no
 * preprocessor lines. server.c describes the protocol. */

enum { MAX_BATCH = 4096, TEXT_CAPACITY = 1048576, MAX_TEXT_PER_INPUT = 131072, MAX_PATH = 4096 };

/* The engine sends this to make the child record its stack. Targets seldom use this signal. */
enum { SAMPLE_SIGNAL = 62 };

enum turn { ENGINE_TURN, TARGET_TURN, MUTATOR_TURN };

/* Where an input begins: at main(), __AFL_INIT(), each __AFL_LOOP(), or each call of a harness. */
enum entry { ENTRY_MAIN, ENTRY_DEFERRED, ENTRY_LOOP, ENTRY_HARNESS };

/* What the harness does to each input of a batch before it runs it. */
enum mutation { MUTATION_NONE, MUTATION_CUSTOM, MUTATION_CROSS_OVER };
enum { MAX_MUTATION = 16777216 };

enum mode { MODE_PERSISTENT, MODE_RESET, MODE_FORK };
enum phase { PHASE_IDLE, PHASE_STARTING, PHASE_RUNNING, PHASE_ABANDONED, PHASE_RETRIED };

/* Which inputs get a report, besides those that fail. */
enum reporting { REPORT_FAILURES, REPORT_NOVEL, REPORT_ALL };

enum status {
  STATUS_OK,
  STATUS_REJECTED,  /* The harness returned -1. */
  STATUS_NO_START,  /* The child ended before it could take the input. */
  STATUS_OVERSIZED, /* It ran out of fuel. */
  STATUS_TRIPPED,   /* A memory check fired. */
  STATUS_REPEATED,  /* It crashed at a site that has been reported in full. */
  STATUS_CRASH,
  STATUS_TIMEOUT,
  STATUS_OUT_OF_MEMORY
};

struct hit {
  uint32_t id;
  uint32_t count;
};

/* Each comparison has a byte of these flags. A forced one acts as if its operands were equal. */
enum site_flag { SITE_FORCED = 1, SITE_LOGGED = 2 };
enum { MAX_COMPARISONS = 32768, MAX_STRING = 65536, STRINGS_CAPACITY = 1048576 };

struct comparison {
  uint32_t site;
  uint32_t input;
  uint64_t operands[2]; /* For strings, where they start among the logged ones. */
  uint32_t sizes[2];    /* Of strings. */
  uint64_t has_constant; /* Set if the second string lies in the program's static data. */
};

/* Failures are counted by a hash of their innermost return addresses. The first few at a site are
 * reported in full, and later ones only if they hit something new or the count is a power of two. */
enum { MAX_FAILURE_SITES = 4096, FULL_REPORTS = 2, MAX_MUTED = 256 };
struct failure_site {
  uint64_t key, count;
};

/* For IJON_MAX: the value of the input in progress, and the best of any input. */
enum { MAX_MAXIMA = 512 };
struct maximum {
  double value, record;
  uint32_t is_set, has_record;
};

enum { MAX_ERRORS = 8 };

/* What the meters showed for one input. */
struct reading {
  uint32_t status;
  uint32_t work;      /* The sum of the counters, the fuel, and what stopping it cost. */
  uint32_t fuel;
  uint32_t depth;     /* Bytes of stack. */
  uint32_t allocated; /* Bytes, in large blocks. */
  uint32_t errors;    /* The count at `error_counter`. */
};

struct report {
  uint32_t index;
  uint32_t status;
  uint64_t site, check;
  uint32_t fuel;
  uint32_t signal;
  uint32_t earlier_inputs; /* How many inputs the same child had run before. */
  uint32_t hits_start, hits_end;
  uint32_t text_start, text_end;
};

/* A seccomp filter. The runtime replaces OWN_CALL_SITE with the address from which it makes its
 * own system calls, and the others with the upper half of its libc's address and the lower halves. */
enum { MAX_FILTER = 256, OWN_CALL_SITE = 0x5173C0DE };
enum { OWN_LIBC_UPPER = 0x11BC0DE5, OWN_LIBC_START, OWN_LIBC_END };
struct filter {
  uint32_t length;
  struct {
    uint16_t code;
    uint8_t skip_if_true, skip_if_false;
    uint32_t value;
  } code[MAX_FILTER];
};

/* A system call that changes files, with the index of each argument, or -1 if it has none. */
struct file_call {
  int16_t number;
  int8_t directory, path, flags;
  uint8_t follows, guarded;
};

struct confinement {
  int32_t ruleset; /* Landlock's descriptor, or -1. */
  uint32_t guards_signals, guards_routes;
  struct filter filter;
  uint32_t file_call_count;
  struct file_call file_calls[64];
  char writable[MAX_PATH]; /* Paths, each ended by a NUL, and then an empty one. */
};

/* What a program does that a reset must undo. Undoing takes system calls, so it is done only once
 * the program is seen to need it. Until then the filter traps those calls, with these bits as data. */
enum habit { USES_FILES = 1, CHANGES_STANDARD_STREAMS = 2, CHANGES_SIGNAL_MASK = 4, ALL_HABITS = 7 };

/* Values of `obstacle` for when something other than a system call prevented a reset. */
enum { NO_SNAPSHOT = -1, SIGNALS_BLOCKED = -2 };

struct channel {
  uint32_t turn; /* A futex. */

  /* The batch, from the engine. Inputs `cursor` up to `count` are still to run. */
  uint32_t cursor, count;
  uint32_t mode, reporting;
  uint32_t stop_on_failure, check_leaks, is_watched;
  uint32_t stops; /* Whether checks, fuel and known crashes end inputs early. */
  int64_t fuel;   /* For each input, or 0 for no limit. */
  int64_t setup_fuel; /* More of it for a process's first input. */
  uint32_t never_recovers, has_recovered; /* See stops.c. The latter is for this batch. */
  int64_t work_left; /* The batch ends early once its inputs have done this much. */
  uint32_t counts_errors, error_counter; /* The place that counts the errors in an input. */
  uint32_t muted_count;
  uint64_t muted[MAX_MUTED]; /* The addresses of checks that raise false alarms. */
  uint32_t mutation, mutant_limit, mutation_seed;
  uint32_t report_count, hits_end, text_end, comparison_count, strings_end;

  /* The input in progress. */
  uint64_t executed, allocated;
  uint64_t site, check; /* Where it failed, and the address of the check that saw it. */
  uint64_t state;       /* Of IJON_STATE. */
  int32_t child;
  uint32_t phase;
  uint32_t earlier_inputs;
  uint32_t text_start;
  uint32_t verdict; /* A status, set by whoever first sees the input fail. */
  uint32_t signal;

  /* What LLVMFuzzerMutate asks for in the MUTATOR_TURN. The bytes are at `mutation_offset`. */
  uint32_t mutation_size, mutation_limit;

  /* How many inputs could not be reset and ran in a fresh process, and the latest cause. */
  uint64_t abandoned;
  int32_t obstacle;

  uint32_t habits; /* What children in reset mode have learnt. */

  uint32_t warms_up; /* Whether a harness's start includes a call with an empty input. */

  /* See late_snapshot.c. */
  uint32_t may_fork_late, awaits_first_read, forbids_late_snapshot;
  int32_t late_server;

  /* Set once by the engine. Offsets count from the start of this structure. */
  uint32_t entry, has_checks;
  int32_t engine;
  uint32_t input_on_stdin, output_is_kept, needs_whole_exit;
  uint32_t counter_count, counter_bytes, flag_count, hits_capacity;
  uint64_t stack_limit, file_limit;
  uint64_t counters_offset; /* The bitmap: the counters of the input in progress. */
  uint64_t startup_offset;  /* The counters as they stood before a child's first input. */
  uint64_t seen_offset;     /* For each edge, a bit for each hit-count bucket seen so far. */
  uint64_t stash_offset;    /* Twice the bitmap's size, for the scan's own use. */
  uint64_t failed_seen_offset, oversized_seen_offset; /* Like `seen`, for stopped inputs. */
  uint64_t cleanest_offset; /* For each edge, MAX_ERRORS less the fewest errors that it came with. */
  uint64_t state_offset;    /* The edges' counters as they stood when `state` was set. */
  uint64_t meters_offset, memory_limit;
  uint64_t hits_offset, mutation_offset, flags_offset, comparisons_offset, strings_offset;
  uint64_t data_offset, data_capacity;
  uint32_t input_in_arguments;
  char input_variable[MAX_PATH]; /* NAME=@@, or empty. */
  char scratch[MAX_PATH];
  char input_path[MAX_PATH];
  struct confinement confinement;
  struct filter reset_filter, watch_filter;

  /* For each input of the batch. */
  uint32_t offsets[MAX_BATCH], sizes[MAX_BATCH];
  uint64_t paths[MAX_BATCH];   /* A hash of the set of edges taken. */
  uint32_t novelty[MAX_BATCH]; /* The number of edges in a bucket not seen before. */
  int32_t unfreed[MAX_BATCH];  /* Whether the input may have leaked: see sanitizers.c. */

  struct reading readings[MAX_BATCH];

  struct maximum maxima[MAX_MAXIMA];
  struct failure_site failure_sites[MAX_FAILURE_SITES];
  struct report reports[MAX_BATCH];
  char text[TEXT_CAPACITY]; /* Stacks and sanitizer reports. */
};
