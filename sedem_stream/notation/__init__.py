"""How people write numbers, labels, categories and the names of columns.

The readers of files and the model share these rules, so this package imports neither.
"""
