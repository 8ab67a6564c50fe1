"""One module for each command. `steps` holds what several of them share."""
