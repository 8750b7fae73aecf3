"""Map a function over batches on every core or on Ray, with progress."""
