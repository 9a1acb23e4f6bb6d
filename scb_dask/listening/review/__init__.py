"""The pages that play segments in a browser, and their server."""
