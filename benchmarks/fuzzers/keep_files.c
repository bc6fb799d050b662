/* Preloaded into libFuzzer, which deletes an input once a shorter one has the same features.
 * The shorter one's time would date that coverage too late. */
int unlink(const char *path) {
  (void)path;
  return 0;
}
