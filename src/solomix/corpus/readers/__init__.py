"""One reader for each kind of source. `corpus.sources` chooses among them."""
