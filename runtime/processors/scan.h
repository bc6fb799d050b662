/* The counter scan. A processor's file includes this once for each vector width. It first defines:
 *
 *   VECTOR, TARGET   a vector of 64-bit integers, and what the compiler needs for it
 *   NAMED(name)      the name with the width added
 *   NONZERO(v)       a bit for each byte
 *   LOOKUP(table, v) each byte's entry in the table's 16-byte lane
 *   PACK(a, b)       a byte for each two, which is zero only if both are
 *   LARGER(a, b)     the larger of each two bytes
 *   SUMS(v)          the sum of each eight bytes */
#ifndef PARTS

/* A byte shuffle works within each 16-byte lane, so each lane needs a copy of the table. */
#define FOUR_TIMES(list) list, list, list, list
_Alignas(CHUNK_BYTES) static const uint8_t low_buckets[] = {FOUR_TIMES(LOW_NIBBLE_BUCKETS)};
_Alignas(CHUNK_BYTES) static const uint8_t high_buckets[] = {FOUR_TIMES(HIGH_NIBBLE_BUCKETS)};

static inline uint64_t mix(uint64_t taken, uint64_t number) {
  __uint128_t product = (__uint128_t)taken * ((2 * number + 1) * 0x9E3779B97F4A7C15u);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

typedef uint8_t eight_bytes __attribute__((vector_size(8)));
typedef uint32_t eight_numbers __attribute__((vector_size(32), aligned(4)));

/* For each byte, the places of its set bits, and how many there are. */
static eight_bytes bit_places[256];
static uint8_t bit_counts[256];

static void prepare_scan(void) {
  for (int byte = 0; byte < 256; byte++)
    for (int bit = 0; bit < 8; bit++)
      if (byte >> bit & 1) bit_places[byte][bit_counts[byte]++] = bit;
}

#define PARTS (CHUNK_BYTES / sizeof(VECTOR))

/* After four rounds of packing, each 16-byte lane has one byte for each of 16 chunks. */
#define PART(chunk, part) group[(chunk) * PARTS + part % PARTS]
#define ONE(chunk) (PART(chunk, 0) | PART(chunk, 1) | PART(chunk, 2) | PART(chunk, 3))
#define FOUR(first) PACK(PACK(ONE(first), ONE(first + 1)), PACK(ONE(first + 2), ONE(first + 3)))
#define SIXTEEN PACK(PACK(FOUR(0), FOUR(4)), PACK(FOUR(8), FOUR(12)))

#endif

/* Lists the chunks that may have a count. It reads and writes up to 15 places past the end. */
__attribute__((target(TARGET))) static inline uint32_t
NAMED(sift)(const VECTOR *live, uint32_t chunks, uint32_t *numbers) {
  if (chunks <= 8) {
    *(eight_numbers *)numbers = (eight_numbers){0, 1, 2, 3, 4, 5, 6, 7};
    return chunks;
  }
  uint32_t found = 0;
  eight_numbers first = {0};
  for (const VECTOR *group = live; group < live + chunks * PARTS; group += 16 * PARTS) {
    VECTOR packed = SIXTEEN;
    uint64_t counted = NONZERO(packed);
    counted |= counted >> 32;
    counted |= counted >> 16;
    /* Which chunks have counts is unpredictable, so they are listed without a branch. */
    for (int half = 0; half < 2; half++, counted >>= 8, first += 8) {
      eight_numbers places = __builtin_convertvector(bit_places[(uint8_t)counted], eight_numbers);
      *(eight_numbers *)(numbers + found) = first + places;
      found += bit_counts[(uint8_t)counted];
    }
  }
  while (found && numbers[found - 1] >= chunks) found--;
  return found;
}

__attribute__((target(TARGET))) static struct summary
NAMED(scan)(uint8_t *counters, const uint8_t *seen, uint32_t chunks, uint8_t *stash,
            uint32_t *numbers) {
  typedef uint8_t bytes __attribute__((vector_size(sizeof(VECTOR))));
  VECTOR *live = (VECTOR *)counters;
  uint32_t found = NAMED(sift)(live, chunks, numbers);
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
      VECTOR buckets = LARGER(LOOKUP(low, (VECTOR)((bytes)counts & 15)),
                              LOOKUP(high, (VECTOR)((bytes)counts >> 4)));
      uint64_t novel = NONZERO(buckets & ~((const VECTOR *)seen)[at]);
      if (UNLIKELY(novel)) summary.novelty += __builtin_popcountll(novel);
      work += SUMS(counts);
      taken |= (uint64_t)NONZERO(counts) << (part * sizeof(VECTOR));
    }
    summary.path += mix(taken, numbers[nth]);
  }
  for (uint32_t lane = 0; lane < sizeof work / sizeof work[0]; lane++) summary.work += work[lane];
  return summary;
}

#undef NAMED
#undef TARGET
#undef VECTOR
#undef NONZERO
