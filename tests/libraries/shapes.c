#include "shapes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OVERFLOW_IF(condition) \
  if (condition) {             \
    char *block = malloc(1);   \
    block[1] = 1;              \
    free(block);               \
  }
#define STARTS(data, size, word) ((size) >= sizeof word - 1 && !memcmp(data, word, sizeof word - 1))

struct leaf { unsigned char value; };
struct tree { leaf *leaves; size_t count; };

tree *tree_parse(const unsigned char *data, size_t size, int flags) {
  if (flags & TREE_UNSAFE) abort();
  if (!STARTS(data, size, "tree") || (flags & TREE_STRICT && size > 9)) return NULL;
  OVERFLOW_IF(flags & TREE_EXTENDED && STARTS(data, size, "tree++")) // BUG
  tree *t = malloc(sizeof *t);
  *t = (tree){memcpy(malloc(size), data, size), size};
  return t;
}
size_t tree_leaf_count(const tree *t) { return t->count; }
leaf *tree_get_leaf(tree *t, size_t index) { return &t->leaves[index]; }
int leaf_weight(const leaf *l) {
  OVERFLOW_IF(l->value == 0xA7) // BUG
  return l->value;
}
char *tree_print(const tree *t) {
  OVERFLOW_IF(STARTS(t->leaves, t->count, "treeprint")) // BUG
  return strdup("tree");
}
void tree_free(tree *t) { free(t->leaves), free(t); }

int evaluate(const char *text, enum dialect dialect, long *value, char **error) {
  assert(dialect < DIALECT_COUNT);
  if (*text != '=') return *error = strdup("no formula"), -1;
  OVERFLOW_IF(dialect == DIALECT_NEW && !strcmp(text, "=sum")) // BUG
  *value = strlen(text);
  return 0;
}

int from_file(FILE *file) {
  char head[8];
  size_t size = fread(head, 1, sizeof head, file);
  if (!STARTS(head, size, "f")) return -1;
  OVERFLOW_IF(STARTS(head, size, "file")) // BUG
  return 0;
}

int from_descriptor(int fd) {
  char head[8];
  size_t size = read(fd, head, sizeof head);
  if (!STARTS(head, size, "d")) return -1;
  OVERFLOW_IF(STARTS(head, size, "descr")) // BUG
  return 0;
}

int from_path(const char *path) {
  char head[8];
  FILE *file = fopen(path, "rb");
  if (!file) return -1;
  size_t size = fread(head, 1, sizeof head, file);
  fclose(file);
  if (!STARTS(head, size, "p")) return -1;
  OVERFLOW_IF(STARTS(head, size, "path")) // BUG
  return 0;
}

struct machine { const char *code; size_t length; };
machine *machine_create(void) { return calloc(1, sizeof(machine)); }
void machine_set_program(machine *m, const void *code, size_t length) { *m = (machine){code, length}; }
int machine_run(machine *m) {
  if (!STARTS(m->code, m->length, "m")) return -1;
  OVERFLOW_IF(STARTS(m->code, m->length, "move")) // BUG
  return 0;
}
void machine_destroy(machine *m) { free(m); }

int lexer_init(struct lexer *lexer) {
  *lexer = (struct lexer){.scratch = malloc(8)};
  if (!lexer->scratch) return 0;
  return 1;
}
void lexer_set_input(struct lexer *lexer, const char *text, size_t length) {
  lexer->at = text, lexer->end = text + length;
}
int lexer_next(struct lexer *lexer, struct token *token) {
  assert(lexer->words >= 0 && "called after the end");
  *token = (struct token){TOKEN_END};
  if (lexer->at == lexer->end) return lexer->words = -1, 1;
  *lexer->scratch = *lexer->at++;
  if (*lexer->scratch == ']') return token->type = TOKEN_LIST_END, 1;
  if (*lexer->scratch != 'w') return 0;
  OVERFLOW_IF(++lexer->words == 5) // BUG
  *token = (struct token){TOKEN_WORD, strdup("w")};
  return 1;
}
void token_release(struct token *token) { free(token->text); }
void lexer_cleanup(struct lexer *lexer) { free(lexer->scratch); }

int from_callback(read_function read, void *user) {
  char head[4];
  if (read(user, head, 1) != 1 || *head != 'c') return -1;
  OVERFLOW_IF(read(user, head, 3) == 3 && !memcmp(head, "all", 3)) // BUG
  return 0;
}

struct decoder { void (*on_error)(const char *); };
decoder *decoder_new(void (*on_error)(const char *message)) {
  decoder *d = malloc(sizeof *d);
  d->on_error = on_error;
  return d;
}
void decoder_decode(decoder *d, const unsigned char *data, size_t size) {
  if (!STARTS(data, size, "j")) d->on_error("bad magic"), abort();
  OVERFLOW_IF(STARTS(data, size, "jump")) // BUG
}
void decoder_free(decoder *d) { free(d); }

int swallow(char *owned, size_t length) {
  int is_known = STARTS(owned, length, "o");
  OVERFLOW_IF(is_known && STARTS(owned, length, "owned")) // BUG
  free(owned);
  return is_known;
}
