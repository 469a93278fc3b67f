"""The figures of `sedem evaluate`.

scoring.py        scores one model on a file, and builds the report
confusion.py      the confusion matrix, with accuracy, precision, recall and F1
probabilities.py  log loss, AUC, and the threshold for a wanted recall
comparison.py     scores a model beside a baseline
gates.py          `--at-least` and `--max-drop`, which set the exit status
printing.py       prints a report as text
"""
