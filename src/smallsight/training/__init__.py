"""Training networks with torch: the loop, the samplers, and the learners that use them."""
