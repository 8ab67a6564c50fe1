"""Another machine, through ssh or any command with standard streams. `agent.py` runs there."""
