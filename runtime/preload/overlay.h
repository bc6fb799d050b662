/* The scratch directory as an overlay on the user's working directory. overlay.c has the rules. */
#pragma once

#include "preload.h"

/* Several buffers of this size must fit on a small thread's stack. A longer path sees only scratch. */
enum { MAX_PATH = 1024 };

/* What a call is about to do with a path. */
enum intent {
  INSPECT,  /* It changes nothing, and opens nothing. */
  EXECUTE,
  READ,     /* It opens or enters what is there. */
  CREATE,   /* It makes something new, and does not care what was there. */
  MODIFY,   /* It changes what is there. */
  MOVE,     /* It takes what is there to another name. */
  REMOVE,
};

/* Returns the path that the call must use instead: the given one, or one written to `buffer`. */
const char *redirect(int directory, const char *path, enum intent intent, char buffer[MAX_PATH]);

/* Writes the user's path for a path in scratch, and tells whether it is one. */
bool find_original(int directory, const char *path, char original[MAX_PATH]);
bool find_copy(const char *original, char copy[MAX_PATH]);
/* A path that leads to the original through the overlay, and whose parents lead to its parents. */
bool spell(const char *original, char spelled[MAX_PATH]);
bool is_removed(const char *original);
bool move_within_scratch(const char *from, const char *to);
void append_number(char path[MAX_PATH], unsigned long number);
bool append(char path[MAX_PATH], const char *text);

/* The user's binary, if the path is how a process asks for its own. Otherwise the path. */
const char *own_binary(const char *path);
