"""When to pass an input on to a teacher, and how well the other answers agree with that teacher."""
