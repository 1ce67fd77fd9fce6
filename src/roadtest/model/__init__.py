"""The types that every task shares: frozen dataclasses of NumPy arrays."""
