#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_tree.h>

/* Parses into a tree, with the message of any error. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size), error[256];
  yajl_tree_free(yajl_tree_parse(text, error, sizeof error));
  free(text);
  return 0;
}
