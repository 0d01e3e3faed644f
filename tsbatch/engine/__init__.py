"""Jobs, the scheduler that gives them slots, and the loop that runs its plans."""
