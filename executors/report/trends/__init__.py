"""Shows the records of `runjobs history` as text, JSON and a web page."""
