"""One module for each command: it parses its keywords, and calls the stages in order."""
