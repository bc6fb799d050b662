"""IR in, IR out: a small model of LLVM IR, the passes on it, and the edge table."""
