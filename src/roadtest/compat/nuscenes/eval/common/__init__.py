"""What detection and tracking share."""
