"""Are the outputs right? The reference run, and the rules that compare with it."""
