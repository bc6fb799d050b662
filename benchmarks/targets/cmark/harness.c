#include <stdint.h>
#include <stdlib.h>

#include "cmark.h"

/* Parses, and renders in three of the formats. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  cmark_node *document = cmark_parse_document((const char *)data, size, CMARK_OPT_DEFAULT);
  free(cmark_render_html(document, CMARK_OPT_DEFAULT));
  free(cmark_render_xml(document, CMARK_OPT_DEFAULT));
  free(cmark_render_commonmark(document, CMARK_OPT_DEFAULT, 80));
  cmark_node_free(document);
  return 0;
}
