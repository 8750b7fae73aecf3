"""Find copies, damaged sound, wrong labels and missing labels in a scored corpus."""
