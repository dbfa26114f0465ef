"""`desed-plugins recipe report`: the papers' tables and figures, from stored results."""
