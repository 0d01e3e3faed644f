"""Models in stages: recurrent networks, with array operations between them."""
