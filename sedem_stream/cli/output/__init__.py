"""What the commands print: rows, scorecards, notes and progress."""
