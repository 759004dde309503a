"""Search over what a workspace has stored. The files are the truth; an index only speeds things up."""
