#include <stdio.h>
#include "pcre2.h"

enum { RULES = 256 };

static pcre2_code *rules[RULES];

/* A program with a costly start: it compiles a rule for each user, and then reads one log line. */
int main(void) {
  for (int user = 0; user < RULES; user++) {
    char pattern[200];
    int error;
    PCRE2_SIZE offset;
    snprintf(pattern, sizeof pattern,
             "(?i)^user%d (?:logged (in|out)|failed) from (\\d{1,3}(?:\\.\\d{1,3}){3}|[\\w-]+)(?: port (\\d+))?$", user);
    rules[user] = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
  }
  char line[1024];
  unsigned user;
  if (!fgets(line, sizeof line, stdin) || sscanf(line, "user%u", &user) != 1) return 1;
  pcre2_match_data *match = pcre2_match_data_create(4, NULL);
  int groups = pcre2_match(rules[user % RULES], (PCRE2_SPTR)line, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL);
  printf("%d\n", groups);
  pcre2_match_data_free(match);
  return 0;
}
