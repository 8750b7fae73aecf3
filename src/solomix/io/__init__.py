"""Local, remote and archived files; atomic writes; locks; the cache folder."""
