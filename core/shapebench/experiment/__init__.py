"""From a configuration to rows that are built and ready to be measured."""
