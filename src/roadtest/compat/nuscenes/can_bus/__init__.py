"""The CAN bus expansion."""
