"""`--precision auto`: the fastest mix of int8 and fp32 that keeps the user's standard."""
