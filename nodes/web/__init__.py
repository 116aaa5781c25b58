"""The server's side of the page's scripts."""
