"""What the tasks that answer with a class have in common."""
