"""From neighbours to answers: the task, and the weights."""
