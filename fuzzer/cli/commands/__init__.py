"""Each command is a function of the same name. Its module is imported only when it runs."""
