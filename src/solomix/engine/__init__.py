"""Map a function over batches on every core, with progress."""
