"""Commands that choose what to measure next from what they have measured."""
