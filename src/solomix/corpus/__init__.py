"""The clip table, its readers, the ontology, splits and the bank."""
