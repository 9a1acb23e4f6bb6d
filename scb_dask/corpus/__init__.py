"""Which clips exist: file, start, end, label and speaker, from folders and tables."""
