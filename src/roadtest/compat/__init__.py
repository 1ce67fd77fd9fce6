"""Drop-in replacements for official tools."""
