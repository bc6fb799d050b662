/* The memory that the engine and the target share. cffi reads this file too, so it has no
 * preprocessor lines. server.c describes the protocol. */

enum { MAX_BATCH = 4096, TEXT_CAPACITY = 1048576, MAX_TEXT_PER_INPUT = 131072, MAX_PATH = 4096 };

/* Asks a worker for its stack. Targets seldom use this real-time signal. */
enum { SAMPLE_SIGNAL = 62 };

enum turn { ENGINE_TURN, TARGET_TURN };
enum mode { MODE_PERSISTENT, MODE_FORK };
enum phase { PHASE_IDLE, PHASE_STARTING, PHASE_RUNNING };

/* Which inputs get a report, besides those that fail. */
enum reporting { REPORT_FAILURES, REPORT_NOVEL, REPORT_ALL };

enum status {
  STATUS_OK,
  STATUS_REJECTED,  /* The harness returned -1. */
  STATUS_NO_START,  /* The worker ended before it could take the input. */
  STATUS_CRASH,
  STATUS_TIMEOUT,
  STATUS_OUT_OF_MEMORY
};

struct hit {
  uint32_t id;
  uint32_t count;
};

struct report {
  uint32_t index;
  uint32_t status;
  uint32_t signal;
  uint32_t earlier_inputs; /* How many the same worker had run before. */
  uint32_t hits_start, hits_end;
  uint32_t text_start, text_end;
};

struct channel {
  uint32_t turn; /* A futex. */

  /* The batch, from the engine. Inputs `cursor` up to `count` are still to run. */
  uint32_t cursor, count;
  uint32_t reporting;
  uint32_t stop_on_failure, check_leaks;
  uint32_t report_count, hits_end, text_end;

  /* The input in progress. */
  uint64_t executed;
  int32_t worker;
  uint32_t phase;
  uint32_t earlier_inputs;
  uint32_t text_start;
  uint32_t verdict; /* A status, set by whoever first sees the input fail. */
  uint32_t signal;

  /* Set once by the engine. Offsets count from the start of this structure. */
  uint32_t mode;
  int32_t engine;
  uint32_t input_on_stdin, output_is_kept;
  uint32_t hits_capacity;
  uint64_t memory_limit, stack_limit;
  uint64_t counters_offset; /* The bitmap: the counters of the input in progress. */
  uint64_t startup_offset;  /* The counters as they stood before a worker's first input. */
  uint64_t seen_offset;     /* For each edge, a bit for each hit-count bucket seen so far. */
  uint64_t hits_offset;
  uint64_t data_offset, data_capacity;
  char scratch[MAX_PATH];
  char input_path[MAX_PATH];

  /* For each input of the batch. */
  uint32_t offsets[MAX_BATCH], sizes[MAX_BATCH];
  uint64_t paths[MAX_BATCH];   /* A hash of the set of edges taken. */
  uint32_t work[MAX_BATCH];    /* The sum of the counters. */
  uint32_t novelty[MAX_BATCH]; /* The number of edges in a bucket not seen before. */
  int32_t unfreed[MAX_BATCH];  /* Blocks allocated less blocks freed, if LSan is there. */

  struct report reports[MAX_BATCH];
  char text[TEXT_CAPACITY]; /* Stacks and sanitizer reports. */
};
