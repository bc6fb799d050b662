/* The counter scan. x86_64.c includes this once for each vector width, having defined SCAN (its
 * name), TARGET, VECTOR, and the operations LOOKUP, MAX, SUM and NONZERO (a bit for each byte). */

__attribute__((target(TARGET))) static struct summary
SCAN(uint8_t *counters, const uint8_t *seen, uint32_t chunks, uint8_t *stash, uint32_t *numbers) {
  enum { PARTS = CHUNK_BYTES / sizeof(VECTOR) };
  typedef uint8_t bytes __attribute__((vector_size(sizeof(VECTOR))));
  VECTOR *live = (VECTOR *)counters;

  /* Which chunks have counts is unpredictable, so they are listed without a branch. */
  uint32_t found = 0;
#pragma unroll 4
  for (uint32_t number = 0; number < chunks; number++) {
    VECTOR any = {0};
    for (uint32_t part = 0; part < PARTS; part++) any |= live[number * PARTS + part];
    numbers[found] = number;
    found += NONZERO(any) != 0;
  }

  const VECTOR low = *(const VECTOR *)low_buckets, high = *(const VECTOR *)high_buckets;
  struct summary summary = {.chunks = found};
  VECTOR work = {0};
  for (uint32_t nth = 0; nth < found; nth++) {
    uint64_t taken = 0;
    for (uint32_t part = 0; part < PARTS; part++) {
      size_t at = numbers[nth] * PARTS + part;
      VECTOR counts = live[at];
      live[at] = (VECTOR){0};
      ((VECTOR *)stash)[nth * PARTS + part] = counts;
      VECTOR buckets = MAX(LOOKUP(low, (VECTOR)((bytes)counts & 15)),
                           LOOKUP(high, (VECTOR)((bytes)counts >> 4)));
      uint64_t novel = NONZERO(buckets & ~((const VECTOR *)seen)[at]);
      if (UNLIKELY(novel)) summary.novelty += __builtin_popcountll(novel);
      work += SUM(counts, (VECTOR){0});
      taken |= (uint64_t)NONZERO(counts) << (part * sizeof(VECTOR));
    }
    summary.path += mix(taken, numbers[nth]);
  }
  for (uint32_t lane = 0; lane < sizeof work / sizeof work[0]; lane++) summary.work += work[lane];
  return summary;
}

#undef SCAN
#undef TARGET
#undef VECTOR
#undef LOOKUP
#undef MAX
#undef SUM
#undef NONZERO
