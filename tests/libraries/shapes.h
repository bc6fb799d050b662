/* One small interface of each usual shape. shapes.c has a bug behind each. */
#include <stddef.h>
#include <stdio.h>

/* A buffer, flags, and a tree that is walked, printed and freed. */
#define TREE_STRICT 1
#define TREE_UNSAFE 2 /* The caller vouches for the input. */
#define TREE_EXTENDED 4
typedef struct tree tree;
typedef struct leaf leaf;
tree *tree_parse(const unsigned char *data, size_t size, int flags);
size_t tree_leaf_count(const tree *t);
leaf *tree_get_leaf(tree *t, size_t index);
int leaf_weight(const leaf *l);
char *tree_print(const tree *t);
void tree_free(tree *t);

/* A C string and an enum. The message is the caller's to free. */
enum dialect { DIALECT_OLD, DIALECT_NEW, DIALECT_COUNT };
int evaluate(const char *text, enum dialect dialect, long *value, char **error);

int from_file(FILE *file);
int from_descriptor(int fd);
int from_path(const char *path);

/* A context that is created, given the input, run and destroyed. */
typedef struct machine machine;
machine *machine_create(void);
void machine_set_program(machine *m, const void *code, size_t length);
int machine_run(machine *m);
void machine_destroy(machine *m);

/* A caller's struct, and a pull parser. */
struct lexer { const char *at, *end; char *scratch; int words; };
enum token_type { TOKEN_WORD, TOKEN_LIST_END, TOKEN_END };
struct token { enum token_type type; char *text; };
int lexer_init(struct lexer *lexer);
void lexer_set_input(struct lexer *lexer, const char *text, size_t length);
int lexer_next(struct lexer *lexer, struct token *token);
void token_release(struct token *token);
void lexer_cleanup(struct lexer *lexer);

typedef size_t (*read_function)(void *user, void *buffer, size_t size);
int from_callback(read_function read, void *user);

/* Errors go to a handler that must not return. */
typedef struct decoder decoder;
decoder *decoder_new(void (*on_error)(const char *message));
void decoder_decode(decoder *d, const unsigned char *data, size_t size);
void decoder_free(decoder *d);

/* It frees its argument. */
int swallow(char *owned, size_t length);
