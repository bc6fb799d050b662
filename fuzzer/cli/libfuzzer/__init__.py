"""libFuzzer's command line. A harness's binary hands over to it, from runtime/libfuzzer.c."""
