"""Point clouds, boxes and cameras in any frame."""
