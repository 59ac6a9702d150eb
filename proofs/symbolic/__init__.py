"""CrossHair, on the functions that are shipped."""
