"""Flags, keywords and suite files all become one frozen configuration, here and only here."""
