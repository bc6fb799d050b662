#include <stddef.h>
#include <stdint.h>
#include <libxml/parser.h>

static void ignore_error(void *context, const char *format, ...) {}
static xmlParserInputPtr load_nothing(const char *url, const char *id, xmlParserCtxtPtr parser) {
  return NULL;
}

/* One parse into a tree. No external entities. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  xmlSetGenericErrorFunc(NULL, ignore_error);
  xmlSetExternalEntityLoader(load_nothing);
  int options = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING;
  xmlFreeDoc(xmlReadMemory((const char *)data, (int)size, "input.xml", NULL, options));
  xmlResetLastError();
  return 0;
}
