"""Which segments to hear, the page that plays them, and what the answers say about an archive."""
