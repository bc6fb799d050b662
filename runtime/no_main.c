/* Linked last, for a harness. lld 14 forgets that a wrapped symbol was weak. */
__attribute__((weak)) int main(void) { return 2; }
