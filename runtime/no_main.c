/* A harness has no main, and lld 14 forgets that a wrapped symbol is weak. This is linked last. */
__attribute__((weak)) int main(void) { return 2; }
